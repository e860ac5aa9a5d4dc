"""Saved folders that were changed, and folders that hold more than Ladle wrote."""

from pathlib import Path

import numpy as np
import pytest
from sampling.graphs import random_graph
from scipy import sparse

import ladle
from ladle._sampling.columns import Piece, gather
from ladle.distributed import partition, read

OPTIONS = {"weight": "w", "time": "t"}


def flip(file):
    """Change the lowest bit of one number, which most likely leaves it in range."""
    np.load(file, mmap_mode="r+").reshape(-1).view(np.uint8)[80] ^= 1


@pytest.mark.parametrize("number", range(5))
def test_one_changed_bit_in_an_index_is_noticed(tmp_path, number):
    ladle.Neighborhood(random_graph(), [2], index=tmp_path, **OPTIONS)
    flip(tmp_path / f"{number}.npy")
    with pytest.raises(ValueError, match="damaged"):
        ladle.Neighborhood(random_graph(), [2], index=tmp_path, **OPTIONS)


@pytest.mark.parametrize("number", range(1, 6))
def test_one_changed_bit_in_a_parts_index_is_noticed(tmp_path, number):
    partition(random_graph(), 1, tmp_path, **OPTIONS)
    flip(tmp_path / "part0" / f"{number}.npy")
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path)


@pytest.mark.parametrize("value", [-1, 2**30])
@pytest.mark.parametrize("array", ["indptr", "indices"])
def test_a_sparse_feature_is_not_followed_out_of_bounds(array, value):
    matrix, store = sparse.csr_array(np.eye(4)), ladle.FeatureStore()
    getattr(matrix, array)[2] = value
    store.put("nodes", "x", matrix)
    with pytest.raises(ValueError, match="damaged"):
        store.get("nodes", "x", [1, 2])


def test_rows_of_another_width_are_not_copied():
    first = np.array([0])
    pieces = [Piece(np.ones((1, 9)), first, first), Piece(np.ones((1, 2)), first, first + 1)]
    with pytest.raises(ValueError, match="disagree"):
        gather(pieces)


def test_overwriting_spares_other_files(tmp_path):
    partition(random_graph(), 1, tmp_path)
    (tmp_path / "model.pt").write_text("weights")
    with pytest.raises(FileExistsError, match=r"model\.pt"):
        partition(random_graph(), 1, tmp_path, overwrite=True)
    assert (tmp_path / "model.pt").read_text() == "weights"


def test_a_failed_swap_puts_the_old_folder_back(tmp_path, monkeypatch):
    store, rename = ladle.FeatureStore.from_graph(random_graph()), Path.rename
    store.save(tmp_path / "saved")

    def failing(source, target):
        if target.name == "saved" and source.suffix != ".old":
            raise OSError("no space")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    with pytest.raises(OSError, match="no space"):
        ladle.FeatureStore().save(tmp_path / "saved", overwrite=True)
    assert list(ladle.FeatureStore.load(tmp_path / "saved")) == list(store)
