"""Folders written in the first format, which every later release must open."""

from pathlib import Path

import numpy as np

import ladle
import ladle.distributed

FOLDER = Path(__file__).with_name("version1")
GRAPH = ladle.Graph([[1, 2, 3, 4, 5, 0], [0, 0, 0, 0, 0, 5]], nodes={"x": np.arange(6) * 10})


def test_features():
    store = ladle.FeatureStore.load(FOLDER / "features")
    assert store.get("paper", "x", [123456789, 7, -5, 2**60]).tolist() == [40, 30, 20, 10]


def test_index():
    assert (FOLDER / "index" / "index.json").exists()
    batch = ladle.Neighborhood(GRAPH, [-1, -1], index=FOLDER / "index").sample([5])
    assert batch.e_id.tolist() == [5, 0, 1, 2, 3, 4]


def test_parts():
    with ladle.distributed.read(FOLDER / "parts") as graph:
        batch = ladle.Neighborhood(graph, [-1]).sample([5])
    assert (batch.e_id.tolist(), batch.x.tolist()) == ([5], [50, 0])
