"""Decoding and augmenting images, a batch at a time."""

from ladle._formats.recordio.writer import write_rec
from ladle.images._colour import (
    ColorJitter,
    Normalize,
    RandomBrightness,
    RandomContrast,
    RandomHLS,
    RandomLighting,
)
from ladle.images._geometry import (
    CenterCrop,
    Pad,
    RandomAffine,
    RandomCrop,
    RandomFlip,
    RandomResizedCrop,
    Resize,
)
from ladle.images._mean_file import read_mean, write_mean
from ladle.images._pipeline import Pipeline, decode
from ladle.images._statistics import Statistics, statistics

__all__ = [
    "CenterCrop",
    "ColorJitter",
    "Normalize",
    "Pad",
    "Pipeline",
    "RandomAffine",
    "RandomBrightness",
    "RandomContrast",
    "RandomCrop",
    "RandomFlip",
    "RandomHLS",
    "RandomLighting",
    "RandomResizedCrop",
    "Resize",
    "Statistics",
    "decode",
    "read_mean",
    "statistics",
    "write_mean",
    "write_rec",
]
