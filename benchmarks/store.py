"""The store: reading, writing, opening, memory, and cold reads.

    python benchmarks/store.py [prepare] [read] [write] [large] [cold]

Without arguments it runs `read` and `write`. `large` and `cold` run only when named: they need
Linux and 24 GB of disk for 10M molecules, which are removed at the end. If memory could cache that
store, `cold` says so, empties the cache before each round and sizes the advice for 2 GB.
"""

import contextlib
import itertools
import os
import shutil
import statistics
import subprocess
import sys
import time
import zlib
from pathlib import Path

import harness
import numpy as np
import workloads
from harness import Contender, compare

HOME = harness.SCRATCH / "store"
WHOLE, LARGE = HOME / "molecules.ladle", HOME / "large.ladle"
PARTS = [HOME / f"part-{part}.ladle" for part in range(16)]
BATCH, PYG_GRAPHS, MANY = 128, 4096, 10_000_000


def molecules(count=workloads.MOLECULES):
    return workloads.ladle_dataset(workloads.molecules(count))


def prepare():
    import ladle

    if not (PARTS[-1] / "ladle.json").exists():
        data = molecules()
        ladle.write(data, WHOLE, overwrite=True)
        for path, ids in zip(PARTS, np.array_split(np.arange(len(data)), 16), strict=True):
            ladle.write(data.subset(ids), path, overwrite=True)


def ladle_loader(where):
    import ladle

    data = molecules() if where == "memory" else ladle.read(WHOLE if where == "disk" else PARTS)
    return ladle.Loader(data, BATCH, shuffle=True)


def epochs(loader):
    return lambda: sum(batch.num_graphs for batch in loader)


def ladle_read(where):
    return epochs(ladle_loader(where))


def pyg_dataset():
    from torch_geometric.data import InMemoryDataset

    data = InMemoryDataset()
    data.data, data.slices = data.collate(
        list(workloads.pyg_graphs(workloads.molecules(PYG_GRAPHS)))
    )
    return data


def pyg_on_disk(data, name):
    """The fastest form: SQLite with a schema."""
    shutil.rmtree(HOME / name, ignore_errors=True)
    return data.to_on_disk_dataset(str(HOME / name), log=False)


def pyg_read():
    from torch_geometric.loader import DataLoader

    return epochs(DataLoader(pyg_on_disk(pyg_dataset(), "pyg-read"), BATCH, shuffle=True))


def read():
    prepare()
    molecules(1).take([0])  # loads the kernels
    print()
    for where in ("memory", "disk"):
        loader = ladle_loader(where)
        times = [timed(epochs(loader)) for _ in range(2)]
        print(f"Two epochs of {len(loader)} batches, {where}: {times[0]:.3f} s, {times[1]:.3f} s")
    contenders = {
        "Ladle, store": Contender(ladle_read, where="disk"),
        "Ladle, 16 parts": Contender(ladle_read, where="parts"),
        "Ladle, memory": Contender(ladle_read, where="memory"),
        f"PyG OnDiskDataset ({PYG_GRAPHS} graphs)": Contender(pyg_read),
    }
    compare("Molecules on disk, warm", "graphs", contenders)


def timed(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def fresh_paths(name):
    for turn in itertools.count():
        yield HOME / "written" / f"{name}-{turn}"


def ladle_write():
    import ladle

    data, paths = molecules(), fresh_paths("ladle")
    return lambda: ladle.write(data, next(paths)) or len(data)


def plain_write():
    arrays, paths = [np.load(path) for path in WHOLE.glob("*.npy")], fresh_paths("plain")

    def work():
        with next(paths).open("wb") as file:
            for array in arrays:
                zlib.crc32(array)
                file.write(array)
            file.flush()
            os.fsync(file.fileno())
        return workloads.MOLECULES

    return work


def pyg_write():
    data = pyg_dataset()
    return lambda: pyg_on_disk(data, "written/pyg").close() or len(data)


def write():
    prepare()
    shutil.rmtree(HOME / "written", ignore_errors=True)
    (HOME / "written").mkdir()
    contenders = {
        "Ladle": Contender(ladle_write),
        "write, CRC-32 and fsync": Contender(plain_write),
        f"PyG to_on_disk_dataset ({PYG_GRAPHS} graphs)": Contender(pyg_write),
    }
    compare("Writing packed molecules", "graphs", contenders, rounds=3)
    shutil.rmtree(HOME / "written")


def private_megabytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) // 1000


def apart(name):
    """Run a part in a new process, so that it has only its own memory to show."""
    subprocess.run([sys.executable, __file__, name], check=True)


def stream():
    import ladle

    columns = workloads.molecules(10_000)
    batch, peak = workloads.ladle_dataset(columns).take(np.arange(10_000)), 0
    print("\nPrivate memory while streaming (the first 100,000 one by one, then batches)")
    with ladle.Writer(LARGE, overwrite=True) as writer:
        while len(writer) < MANY:
            if len(writer) < 100_000:
                writer.extend(workloads.ladle_graphs(columns))
            else:
                writer.add_batch(batch)
            peak = max(peak, private_megabytes())
            if len(writer) in (MANY // 100, MANY // 10, MANY):
                print(f"  {len(writer):>10,} graphs: {peak} MB at most", flush=True)


def reader():
    work = ladle_read("disk")
    molecules(1).take([0])
    before = private_megabytes()
    work()
    print(
        f"A reader's epoch over 0.3 GB: private memory {before} MB, then {private_megabytes()} MB"
    )


def large():
    import ladle

    prepare()
    apart("stream")
    times = [1000 * timed(lambda: ladle.read(LARGE)) for _ in range(9)]
    print(f"Opening {MANY:,} graphs: {statistics.median(times):.1f} ms; first, {times[0]:.1f} ms")
    apart("reader")


def evict():
    for path in LARGE.glob("*.npy"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold_rate(sampler, seconds):
    import ladle

    evict()
    loader, graphs = ladle.Loader(ladle.read(LARGE), BATCH, sampler=sampler), 0
    with contextlib.closing(iter(loader)) as batches:
        next(batches)
        start = time.perf_counter()
        while time.perf_counter() - start < seconds:
            graphs += len(next(batches))
        return graphs / (time.perf_counter() - start)


def sequential_rate(seconds):
    evict()
    buffer, done, start = bytearray(1 << 20), 0, time.perf_counter()
    with next(LARGE.glob("x.*")).open("rb", buffering=0) as file:
        while time.perf_counter() - start < seconds and (count := file.readinto(buffer)):
            done += count
    return done / (time.perf_counter() - start)


def cold(seconds=2):
    from ladle import samplers
    from ladle._store import paging

    if not (LARGE / "ladle.json").exists():
        apart("stream")
    total, room = sum(path.stat().st_size for path in LARGE.iterdir()), paging.memory()
    print(f"\nCold reads of {total / 1e9:.1f} GB with {room / 1e9:.1f} GB of memory, median of 3")
    if total < 0.9 * room:
        print("  It would fit, so the advice is sized for 2 GB instead.")
        paging.memory = lambda: 2 << 30
    ways = {
        "sequential read()": lambda: sequential_rate(seconds) * MANY / total,
        "Blocks(4096, 8)": lambda: cold_rate(samplers.Blocks(4096, 8), seconds),
        "fully shuffled": lambda: cold_rate(samplers.Random(), seconds),
    }
    rates = np.median([[way() for way in ways.values()] for _ in range(3)], axis=0)
    for label, rate in zip(ways, rates, strict=True):
        speed = f"{rate * total / MANY / 1e6:,.0f} MB/s"
        print(f"  {label:<18} {rate:>11,.0f} graphs/s {speed:>11} {rate / rates[0]:>6.2f}x")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["read", "write"]
    try:
        for part in parts:
            globals()[part]()
    finally:
        if {"large", "cold"} & set(parts):
            shutil.rmtree(LARGE, ignore_errors=True)
