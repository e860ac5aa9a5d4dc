"""MindSpore's samplers and datasets: `from ladle.compat import mindspore as ds`."""

from ladle.compat.mindspore import config
from ladle.compat.mindspore._dataset import Dataset
from ladle.compat.mindspore._generator import GeneratorDataset
from ladle.compat.mindspore._images import ImageFolderDataset, ManifestDataset
from ladle.compat.mindspore._samplers import (
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)

__all__ = [
    "Dataset",
    "DistributedSampler",
    "GeneratorDataset",
    "ImageFolderDataset",
    "ManifestDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
    "config",
]
