"""Reading delimited text: speed beside MXNet and PyArrow, and the peak of memory."""

import subprocess
import sys

import numpy as np
from harness import SCRATCH, Contender, compare

ROWS, COLUMNS = 200_000, 64
TABLE, EDGES = SCRATCH / "floats.csv", SCRATCH / "edges.txt"
TU, GIN = SCRATCH / "tu-8m", SCRATCH / "gin-8m.txt"
GRAPHS, NODES, DEGREE = 20_000, 50, 8
MB = 1e6

PEAK = """
import sys, ladle
from ladle._formats.read import stream
def megabytes(key):
    return int(open("/proc/self/status").read().split(key)[1].split()[0]) / 1e3
how, *paths = sys.argv[1:]
pieces = stream(paths) if how == "stream" else [ladle.read(paths)]
size = sum(block.nbytes for data in pieces for block in data._blocks)
print(size / 1e6, megabytes("VmHWM:"))
"""


def generate():
    SCRATCH.mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    if not TABLE.exists():
        np.savetxt(TABLE, rng.random((ROWS, COLUMNS)), "%.6f", ",")
    if not EDGES.exists():
        with EDGES.open("w") as file:
            for _ in range(20):
                ids = 3 * rng.integers(1_000_000, size=1_000_000)
                file.write("%d\t%d\n" * (len(ids) // 2) % tuple(ids.tolist()))
    if not GIN.exists():
        generate_graphs(rng)


def generate_graphs(rng):
    """The same graphs in the TU and GIN formats."""
    TU.mkdir(exist_ok=True)
    (TU / "G_graph_labels.txt").write_text("1\n" * GRAPHS)
    (TU / "G_graph_indicator.txt").write_text("".join(f"{g + 1}\n" * NODES for g in range(GRAPHS)))
    sources, node = np.arange(NODES).repeat(DEGREE), f"0 {DEGREE}{' %d' * DEGREE}\n"
    with (TU / "G_A.txt").open("w") as tu, GIN.open("w") as gin:
        gin.write(f"{GRAPHS}\n")
        for graph in range(GRAPHS):
            targets = rng.integers(NODES, size=len(sources))
            pairs = np.column_stack([sources, targets]) + graph * NODES + 1
            tu.write("%d, %d\n" * len(pairs) % tuple(pairs.ravel().tolist()))
            gin.write(f"{NODES} 1\n" + node * NODES % tuple(targets.tolist()))


def ladle_read(path):
    import ladle

    def work():
        ladle.read(path)
        return megabytes(path)

    return work


def pyarrow_read(matrix):
    import pyarrow as pa
    from pyarrow import csv

    names = [str(i) for i in range(COLUMNS)]

    def work():
        table = csv.read_csv(
            TABLE,
            csv.ReadOptions(column_names=names, block_size=4 << 20),
            convert_options=csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float32())),
        )
        if matrix:
            np.concatenate([np.asarray(batch.to_tensor()) for batch in table.to_batches()])
        return megabytes(TABLE)

    return work


def mxnet_read():
    import mxnet as mx

    def work():
        batches = mx.io.CSVIter(data_csv=str(TABLE), data_shape=(COLUMNS,), batch_size=1000)
        assert sum(len(batch.data[0].asnumpy()) for batch in batches) == ROWS
        return megabytes(TABLE)

    return work


def megabytes(path):
    return (SCRATCH / path).stat().st_size / MB


def peak(title, how, paths):
    command = [sys.executable, "-c", PEAK, how, *map(str, paths)]
    size, used = map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())
    limit = f"; the limit is {2 * size + 200:,.0f}" if how == "read" else ""
    print(f"  {title}: {size:,.0f} MB of result, {used:,.0f} MB at the peak{limit}")


if __name__ == "__main__":
    generate()
    contenders = {
        "Ladle": Contender(ladle_read, path=str(TABLE)),
        "MXNet CSVIter": Contender(mxnet_read, peer="mxnet"),
        "PyArrow, to a matrix": Contender(pyarrow_read, matrix=True),
        "PyArrow, columns only": Contender(pyarrow_read, matrix=False),
    }
    compare(f"csv, {ROWS:,} x {COLUMNS} floats", "MB", contenders)
    print("\nMemory of the whole process, Python and its libraries included")
    peak("csv", "read", [TABLE])
    peak("csv, six files", "read", [TABLE] * 6)
    peak("csv, six files, streamed", "stream", [TABLE] * 6)
    peak("10 million edges", "read", [EDGES])
    peak("TU, 8 million edge rows", "read", [TU])
    peak("GIN, the same graphs", "read", [GIN])
