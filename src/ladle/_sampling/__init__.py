"""One large graph: its features by global id, and subgraphs sampled from it."""

from ladle._sampling.features import FeatureStore
from ladle._sampling.neighborhood import Neighborhood

__all__ = ["FeatureStore", "Neighborhood"]
