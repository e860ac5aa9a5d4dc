"""Ladle turns training data into batches."""

from ladle import distributed, images, samplers, transforms
from ladle._data.dataset import arrays, pack
from ladle._data.graph import Graph
from ladle._data.hetero import HeteroGraph
from ladle._data.ragged import Ragged
from ladle._data.roles import Ref
from ladle._data.source import Source
from ladle._data.step import Step
from ladle._formats.read import read
from ladle._loader.loader import Loader
from ladle._order.budget import Budget
from ladle._sampling import FeatureStore, Neighborhood
from ladle._store import Writer, write
from ladle.transforms._each import each

__all__ = [
    "Budget",
    "FeatureStore",
    "Graph",
    "HeteroGraph",
    "Loader",
    "Neighborhood",
    "Ragged",
    "Ref",
    "Source",
    "Step",
    "Writer",
    "arrays",
    "distributed",
    "each",
    "images",
    "pack",
    "read",
    "samplers",
    "transforms",
    "write",
]
