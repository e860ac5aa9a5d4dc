"""A dataset's mean, deviation and mean image."""

import os
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ladle._data.source import Source
from ladle._data.step import Step
from ladle._formats.atomic import replacing
from ladle.images._colour import Normalize
from ladle.images._pipeline import Pipeline

_VERSION = 1
_BATCH = 64


@dataclass(frozen=True, eq=False)
class Statistics:
    """Over all pixels of `count` images, on a scale of 0..1, as `Normalize` takes them.

    `mean` and `std` have a value for each channel. `image` is the mean image, of shape
    (channels, height, width), or None if the images differ in size.
    """

    count: int
    mean: np.ndarray
    std: np.ndarray
    image: np.ndarray | None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a NumPy `.npz` archive, under exactly this name."""
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        with replacing(Path(path)) as file:
            np.savez(file, version=_VERSION, **arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Statistics":
        try:
            with open(path, "rb") as file:
                found = np.load(file)
                version = int(found["version"])
                if version <= _VERSION:
                    return cls(int(found["count"]), found["mean"], found["std"], found.get("image"))
        except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
            raise ValueError(
                f"{path} is damaged or was not written by Statistics.save; "
                "for a mean file of MXNet's, use read_mean"
            ) from None
        raise ValueError(f"{path} has version {version} of its format; upgrade Ladle to read it")


class _Sums:
    def __init__(self) -> None:
        self.pixels, self.first, self.second = 0, np.zeros(1), np.zeros(1)
        self.image: np.ndarray | None = None
        self.one_size = True

    def add(self, pixels: int, image: np.ndarray, squares: np.ndarray) -> None:
        self.pixels += pixels
        self.first, self.second = self.first + image.sum(axis=(1, 2)), self.second + squares
        self.one_size &= self.image is None or self.image.shape == image.shape
        self.image = self.image + image if self.one_size and self.image is not None else image


def statistics(data: Source, pipeline: Pipeline | None = None) -> Statistics:
    """Measure, in one pass, what `pipeline` makes of `data`; by default the whole images."""
    pipeline = pipeline or Pipeline()
    if any(isinstance(step, Normalize) for step in pipeline._steps):
        raise ValueError("statistics are of pixels; leave Normalize out of this pipeline")
    if not len(data):
        raise ValueError("the dataset is empty, so it has no statistics")

    def measure(ids: np.ndarray) -> list[tuple[int, np.ndarray, np.ndarray]]:
        try:
            images = pipeline._render(pipeline._images(data.take(ids)), Step(ids, ids))
        except ValueError as error:
            if len(ids) == 1:
                raise ValueError(
                    f"{data._describe(ids[0]) or f'sample {ids[0]}'}: {error}"
                ) from None
            # Alone, images may differ in size, and one that fails can be named.
            return [part for one in ids[:, None] for part in measure(one)]
        images = images if pipeline._planar else np.moveaxis(images, 3, 1)
        squares = np.einsum("nchw,nchw->c", images, images, dtype=np.float64)
        return [(images[:, 0].size, images.sum(axis=0, dtype=np.float64), squares)]

    sums, workers = _Sums(), min(os.cpu_count() or 1, 8) if data._threadsafe else 1
    with ThreadPoolExecutor(workers) as pool:
        for start in range(0, len(data), _BATCH * workers):
            ids = np.arange(start, min(start + _BATCH * workers, len(data)))
            parts: Any = pool.map(measure, np.split(ids, range(_BATCH, len(ids), _BATCH)))
            for found in parts:
                for part in found:
                    sums.add(*part)
    mean = sums.first / sums.pixels
    std = np.sqrt(np.maximum(sums.second / sums.pixels - mean**2, 0))
    image = sums.image / (255 * len(data)) if sums.one_size and sums.image is not None else None
    return Statistics(len(data), mean / 255, std / 255, image)
