"""The image side of `ladle convert`: `--decode`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ladle._data.source import Source, View, check_ids
from ladle._kernels.cores import cores
from ladle.images import Pipeline, Resize
from ladle.images._codecs import to_raw


class _Decoded(View):
    def __init__(self, source: Source, max_side: int | None) -> None:
        super().__init__(source)
        steps = [] if max_side is None else [Resize(max_side=max_side)]
        self._pipeline = Pipeline(*steps, antialias=True, layout="NHWC")
        self._keys = getattr(source, "_keys", None)
        self.splits = source._splits_on(self)

    def take(self, ids: Any) -> Any:
        ids = check_ids(ids, len(self))
        batch = self._source.take(ids)
        if not isinstance(batch, dict) or not {"image", "x"} & set(batch):
            raise ValueError("--decode is for datasets of images, and this has none")
        key = self._pipeline._key(batch)
        with ThreadPoolExecutor(cores()) as pool:
            return batch | {key: list(pool.map(self._decode, ids.tolist(), batch[key]))}

    def _decode(self, sample: int, image: Any) -> bytes:
        try:
            return to_raw(self._pipeline([image])[0])
        except ValueError as error:
            raise ValueError(f"{self._describe(sample) or f'sample {sample}'}: {error}") from None


def decoded(data: Source, max_side: int | None = None) -> Source:
    """A view whose images are upright pixels in binary PPM files, which cost nothing to decode."""
    return _Decoded(data, max_side)
