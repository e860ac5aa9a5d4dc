import multiprocessing
import pickle

import h5py
import numpy as np
import pytest

import ladle

X = np.arange(6000, dtype=np.float32).reshape(500, 3, 4)
Y = np.arange(500) % 3 * 2
IDS = [499, 3, 3, 250, 0, 499, 4]


def write(path, x=X, file_options=None, **layout):
    with h5py.File(path, "w", **file_options or {}) as file:
        file["pad"] = np.int8(1)
        file.create_dataset("x", data=x, **layout)
        file["y"] = Y
    return path


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"x": X.astype(">f8")},
        {"x": X % 2 == 0},
        {"x": X.astype(np.complex64)},
        {"file_options": {"userblock_size": 512}},
        {"chunks": (16, 3, 2)},
        {"chunks": (1, 3, 2)},
        {"compression": "gzip", "shuffle": True},
    ],
)
def test_shuffled_and_repeated_ids(tmp_path, options):
    data, x = ladle.read(write(tmp_path / "a.h5", **options)), options.get("x", X)
    for ids in (IDS, [7, 8, 9], [5], []):
        batch = data.take(ids)
        np.testing.assert_array_equal(batch["x"], x[ids])
        np.testing.assert_array_equal(batch["y"], Y[ids])
        assert (batch["x"].dtype.name, batch["x"].dtype.isnative) == (x.dtype.name, True)


def test_an_array_far_larger_than_memory_opens(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (10**9, 1000), "f4", chunks=(1, 1000), fillvalue=2)[10**8] = 5
    assert ladle.read(tmp_path / "a.h5").take([10**8, 1])["x"][:, 0].tolist() == [5, 2]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("layout", [{}, {"compression": "gzip"}])
def test_pickled_and_forked_copies_open_the_file_themselves(tmp_path, monkeypatch, layout):
    monkeypatch.chdir(write(tmp_path / "a.h5", **layout).parent)
    data = ladle.read("a.h5")
    data.take(IDS)
    monkeypatch.chdir("/")
    assert len(pickle.dumps(data)) < X.nbytes / 5
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data)).take(IDS)["x"], X[IDS])
    context = multiprocessing.get_context("fork")
    child = context.Process(
        target=lambda: np.testing.assert_array_equal(data.take(IDS)["x"], X[IDS])
    )
    child.start()
    np.testing.assert_array_equal(data.take(IDS)["x"], X[IDS])
    child.join()
    assert child.exitcode == 0


def test_groups_that_imply_splits(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file:
        for split, rows in {"train": slice(400), "test": slice(400, None)}.items():
            file[f"{split}/x"], file[f"{split}/y"] = X[rows], Y[rows]
    data = ladle.read(tmp_path / "a.hdf5", labels="index")
    np.testing.assert_array_equal(data.take(IDS)["x"], X[IDS])
    np.testing.assert_array_equal(data.splits["test"].column("y"), Y[400:] // 2)
    assert data.classes == [0, 2, 4]
    assert len(ladle.read(tmp_path / "a.hdf5", fields={"x": "test/x"})) == 100


def test_text_and_rows_of_any_length(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["name"], file["code"] = ["é", "bc"], np.array([b"a", b"xyz"])
        tokens = file.create_dataset("tokens", (2,), h5py.vlen_dtype("i2"))
        tokens[0], tokens[1] = [1, 2, 3], [4]
        file["alias"] = h5py.SoftLink("/name")
        file["broken"] = h5py.SoftLink("/nowhere")
    assert ladle.read(tmp_path / "a.h5").take([1, 0]) == {
        "alias": ["bc", "é"],
        "name": ["bc", "é"],
        "code": ["xyz", "a"],
        "tokens": ladle.Ragged(np.int16([4, 1, 2, 3]), np.array([0, 1, 4])),
    }


def test_a_cut_or_changed_file(tmp_path):
    path = write(tmp_path / "a.h5")
    data = ladle.read(path)
    write(path, X[:9])
    with pytest.raises(ValueError, match="has changed"):
        data.take([0])
    del data
    (tmp_path / "cut.h5").write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ValueError, match=r"cut\.h5 is not an HDF5 file, or is cut off"):
        ladle.read(tmp_path / "cut.h5")
