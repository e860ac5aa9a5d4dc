"""Ladle turns training data into batches."""

from ladle._data.dataset import Dataset, arrays, pack
from ladle._data.graph import Graph
from ladle._data.hetero import HeteroGraph
from ladle._data.ragged import Ragged
from ladle._data.roles import Ref
from ladle._data.source import Source
from ladle._data.step import Step
from ladle._formats.read import read
from ladle._sampling import FeatureStore, Neighborhood

__all__ = [
    "Dataset",
    "FeatureStore", "Neighborhood", "Graph",
    "HeteroGraph",
    "Ragged",
    "Ref",
    "Source",
    "Step",
    "arrays",
    "pack",
    "read",
]
