"""Which files are images."""

import re

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff"}
    | {".ppm", ".pgm", ".pbm", ".pnm"}
)
_SIGNATURES = re.compile(
    rb"(?P<JPEG>\xff\xd8\xff)|(?P<PNG>\x89PNG)|(?P<GIF>GIF8[79]a)|(?P<BMP>BM.{13}\0\0\0)"
    rb"|(?P<WEBP>RIFF....WEBP)|(?P<TIFF>II\*\0|MM\0\*)|(?P<PPM>P[1-6]\s+[\d#])",
    re.DOTALL,
)


def kind_of(data: bytes) -> str | None:
    """The image format that these bytes begin like, by Pillow's name for it."""
    found = _SIGNATURES.match(data)
    return found.lastgroup if found else None
