"""Shuffled batches of dense and sparse rows, and parsing LibSVM text, beside the peers.

Run with no arguments for everything, or name some of: data, arrays, sparse, libsvm, memory.
"""

import subprocess
import sys

import numpy as np
from harness import SCRATCH, Contender, compare

BATCH = 128
ROWS, WIDTH, PER_ROW = 200_000, 62_061, 60
TEXT = SCRATCH / "tabular.libsvm"


def dense_data():
    rng = np.random.default_rng(0)
    return rng.random((60_000, 784), np.float32), rng.integers(0, 10, 60_000)


def sparse_data():
    from scipy.sparse import csr_matrix

    rng = np.random.default_rng(0)
    columns = np.sort(rng.integers(0, WIDTH - PER_ROW + 1, (ROWS, PER_ROW), np.int32))
    columns += np.arange(PER_ROW, dtype=np.int32)
    values = rng.random(ROWS * PER_ROW, np.float32)
    offsets = np.arange(0, ROWS * PER_ROW + 1, PER_ROW, dtype=np.int32)
    x = csr_matrix((values, columns.ravel(), offsets), shape=(ROWS, WIDTH))
    return x, rng.integers(1, 21, ROWS)


def write_text():
    if TEXT.exists():
        return
    SCRATCH.mkdir(exist_ok=True)
    x, y = sparse_data()
    line = "%d" + " %d:%.6f" * PER_ROW + "\n"
    pairs = np.stack([x.indices, x.data], axis=1).reshape(ROWS, -1)
    partial = TEXT.with_suffix(".partial")
    with partial.open("w") as file:
        file.writelines(line % (label, *row.tolist()) for label, row in zip(y, pairs, strict=True))
    partial.rename(TEXT)


def shuffled_batches(count):
    order = np.random.default_rng().permutation(count)
    return (order[start : start + BATCH] for start in range(0, count, BATCH))


def rows_in(batches):
    """Counts through both fields, so that no contender can put off making one."""
    return sum(min(x.shape[0], y.shape[0]) for x, y in batches)


def ladle_loader(sparse, **options):
    import ladle

    data = ladle.arrays(sparse_data() if sparse else dense_data())
    loader = ladle.Loader(data, BATCH, shuffle=True, **options)
    return lambda: rows_in(loader)


def numpy_take():
    x, y = dense_data()
    return lambda: rows_in((x.take(ids, axis=0), y.take(ids)) for ids in shuffled_batches(len(y)))


def torch_loader(whole_batches):
    import torch
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

    torch.set_num_threads(1)
    data = TensorDataset(*map(torch.from_numpy, dense_data()))
    if whole_batches:
        loader = DataLoader(data, None, sampler=BatchSampler(RandomSampler(data), BATCH, False))
    else:
        loader = DataLoader(data, BATCH, shuffle=True)
    return lambda: rows_in(loader)


def mxnet_iterator():
    import mxnet as mx

    iterator = mx.io.NDArrayIter(*dense_data(), BATCH, shuffle=True)

    def batches():
        iterator.reset()
        for batch in iterator:
            batch.data[0].wait_to_read()
            batch.label[0].wait_to_read()
            yield batch.data[0], batch.label[0]

    return lambda: rows_in(batches())


def scipy_rows():
    x, y = sparse_data()
    return lambda: rows_in((x[ids], y[ids]) for ids in shuffled_batches(ROWS))


def megabytes(rows):
    assert rows == ROWS, rows
    return TEXT.stat().st_size / 1e6


def ladle_text():
    import ladle

    return lambda: megabytes(len(ladle.read(TEXT)))


def sklearn_text():
    from sklearn.datasets import load_svmlight_file

    return lambda: megabytes(load_svmlight_file(TEXT, dtype=np.float32)[0].shape[0])


def mxnet_text():
    import mxnet as mx

    alive = []  # Dropping an iterator can crash MXNet.

    def work():
        alive.append(mx.io.LibSVMIter(data_libsvm=str(TEXT), data_shape=(WIDTH,), batch_size=1000))
        return megabytes(sum(batch.data[0].shape[0] - batch.pad for batch in alive[-1]))

    return work


def arrays():
    contenders = {
        "Ladle": Contender(ladle_loader, sparse=False),
        "Ladle, workers=0": Contender(ladle_loader, sparse=False, workers=0),
        "Ladle, to torch": Contender(ladle_loader, sparse=False, to="torch"),
        "ndarray.take": Contender(numpy_take),
        "torch DataLoader": Contender(torch_loader, whole_batches=False),
        "torch DataLoader, indexed by batch": Contender(torch_loader, whole_batches=True),
        "MXNet NDArrayIter": Contender(mxnet_iterator, peer="mxnet"),
    }
    compare("arrays, 60,000 x 784 float32", "rows", contenders, rounds=7)


def sparse():
    contenders = {
        "Ladle": Contender(ladle_loader, sparse=True),
        "Ladle, workers=0": Contender(ladle_loader, sparse=True, workers=0),
        "SciPy row indexing": Contender(scipy_rows),
    }
    compare("sparse, 200,000 x 62,061 CSR", "rows", contenders, rounds=9)


def libsvm():
    write_text()
    contenders = {
        "Ladle": Contender(ladle_text),
        "MXNet LibSVMIter": Contender(mxnet_text, peer="mxnet"),
        "scikit-learn": Contender(sklearn_text),
    }
    compare(f"libsvm, {megabytes(ROWS):.0f} MB of text", "MB", contenders, rounds=3)


def memory():
    """The peak of a fresh process, interpreter and imports included. Needs Linux."""
    write_text()
    program = "import sys, ladle; ladle.read(sys.argv[1]); print(open('/proc/self/status').read())"
    status = subprocess.check_output([sys.executable, "-c", program, TEXT], text=True)
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    x, y = sparse_data()
    result = sum(part.nbytes for part in (x.data, x.indices, x.indptr, y)) / 1e6
    print(f"\nlibsvm memory: peak {peak:.0f} MB for a result of {result:.0f} MB")
    print(f"  the limit, twice the result plus 200 MB, is {2 * result + 200:.0f} MB")


if __name__ == "__main__":
    jobs = {"data": write_text, **{job.__name__: job for job in (arrays, sparse, libsvm, memory)}}
    for name in sys.argv[1:] or jobs:
        jobs[name]()
