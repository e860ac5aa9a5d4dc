"""Single images."""

import io
from typing import Any

import numpy as np

from ladle import images
from ladle._extras import require
from ladle.compat.mxnet._errors import as_mxnet_error
from ladle.compat.mxnet.nd import NDArray
from ladle.images._codecs import stored_channels

__all__ = ["imdecode"]


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> NDArray:
    """The bytes of a file as uint8 (height, width, channels): RGB, or grey if `flag` is 0."""
    if flag not in (0, 1):
        raise ValueError(f"flag is 1 for colour or 0 for grey, not {flag!r}")
    if isinstance(buf, str) or memoryview(buf).itemsize != 1:
        raise TypeError("imdecode takes the bytes of a file, or a uint8 array of them")
    pixels = _decode(bytes(buf), 3 if flag else 1, exif=False)
    if not to_rgb:
        pixels = _swapped(pixels)
    if out is None:
        return pixels.view(NDArray)
    out[:] = pixels
    return out


def _decode(data: bytes, channels: int | None, exif: bool) -> np.ndarray:
    """`channels` is None for as many as the file has."""
    with as_mxnet_error():
        return images.decode(data, channels=channels or stored_channels(data), exif=exif)


def _encode(pixels: np.ndarray, suffix: str, quality: int) -> bytes:
    pillow = require("PIL.Image", "images")
    kind = pillow.registered_extensions().get(suffix.lower())
    if kind not in ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM"):
        raise ValueError(f"img_fmt is a suffix such as '.jpg' or '.png', not {suffix!r}")
    channels = pixels.shape[2] if pixels.ndim == 3 else 1
    if pixels.ndim not in (2, 3) or channels not in (1, 3, 4):
        raise ValueError(f"an image is (height, width) and 1, 3 or 4 channels, not {pixels.shape}")
    # The pipeline checks that the values are bytes.
    pixels = images.Pipeline(layout="NHWC", channels=channels)([pixels])[0]
    image = pillow.fromarray(pixels[..., 0] if channels == 1 else pixels)
    if kind == "JPEG" and channels == 4:
        image = image.convert("RGB")
    options = {"PNG": {"compress_level": min(quality, 9)}, "JPEG": {"quality": quality}}
    file = io.BytesIO()
    image.save(file, kind, **options.get(kind, {}))
    return file.getvalue()


def _swapped(pixels: np.ndarray) -> np.ndarray:
    """RGB as BGR, or the reverse."""
    if pixels.ndim != 3 or pixels.shape[2] not in (3, 4):
        return pixels
    swapped = pixels.copy()
    swapped[..., 0], swapped[..., 2] = pixels[..., 2], pixels[..., 0]
    return swapped
