"""Each workload at its size and at ten times it, and 200 epochs' use of resources. Needs Linux.

Name workloads, or `epochs`, to run only those. Each run is a process of its own. The largest needs
about 16 GB of memory.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import csv_text
import images as image_files
import numpy as np
import sampling
import tabular
import workloads
from harness import SCRATCH

import ladle
from ladle import images


def _status(key):
    return int(Path("/proc/self/status").read_text().split(key)[1].split()[0])


def _repeated(path, times, folder):
    copy = Path(folder) / path.name
    with copy.open("wb") as target:
        for _ in range(times):
            with path.open("rb") as source:
                shutil.copyfileobj(source, target)
    return copy


def _packed(data, times):
    return ladle.arrays(data.take(np.tile(np.arange(len(data)), times)))


def _loader(data, size=128, **options):
    return ladle.Loader(data, size, shuffle=True, **options)


# Each makes its input, and returns the set-up to be timed, which gives a loader.


def molecules(times, folder):
    data = _packed(workloads.ladle_dataset(workloads.molecules()), times)
    return lambda: _loader(data)


def hetero(times, folder):
    data = _packed(ladle.pack(workloads.pyg_hetero_graphs(2000)), 10 * times)
    return lambda: _loader(data)


def arrays(times, folder):
    columns = tuple(np.concatenate([column] * times) for column in tabular.dense_data())
    return lambda: _loader(columns)


def sparse(times, folder):
    data = _packed(ladle.arrays(tabular.sparse_data()), times)
    return lambda: _loader(data)


def libsvm(times, folder):
    tabular.write_text()
    path = _repeated(tabular.TEXT, times, folder)
    return lambda: _loader(ladle.read(path))


def csv(times, folder):
    csv_text.generate()
    path = _repeated(csv_text.TABLE, times, folder)
    return lambda: _loader(ladle.read(path))


def _records(name, crop, times, folder):
    image_files.prepare()
    path = _repeated(image_files.FOLDER / f"{name}.rec", times, folder)
    steps = images.Pipeline(crop, images.RandomFlip(), images.Normalize(0.5, 0.25))
    return lambda: _loader(ladle.read(path), image_files.BATCH[name], transform=steps)


def photos(times, folder):
    return _records("photos", images.RandomResizedCrop(224), times, folder)


def thumbnails(times, folder):
    return _records("thumbnails", images.RandomCrop(28), times, folder)


def features(times, folder):
    ids = np.random.default_rng(0).permutation(sampling.NODES * times)
    rows = np.ones((len(ids), sampling.WIDTH), np.float32)

    def set_up():
        store = ladle.FeatureStore()
        store.put("paper", "x", rows, ids=ids)
        return _loader(ids, 10_000, transform=lambda batch, _: store.get("paper", "x", batch))

    return set_up


def neighbours(times, folder):
    """Copies of the graph side by side, so that a batch is as large as in the original."""
    sampling.generate()
    edges, nodes = sampling.load("edges"), sampling.NODES
    edges = (edges[:, None] + nodes * np.arange(times)[:, None]).reshape(2, -1)
    x = np.ones((nodes * times, sampling.WIDTH), np.float32)
    inputs = np.random.default_rng(0).integers(nodes, size=(30, sampling.BATCH))
    inputs += nodes * (np.arange(30) % times)[:, None]

    def set_up():
        hood = ladle.Neighborhood(ladle.Graph(edges, nodes={"x": x}), sampling.FANOUT)
        return ladle.Loader(inputs.ravel(), sampling.BATCH, transform=hood)

    return set_up


CASES = molecules, hetero, arrays, sparse, libsvm, csv, photos, thumbnails, features, neighbours


def measure(name, times):
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        set_up = globals()[name](times, folder)
        Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
        before, start = _status("VmRSS:"), time.perf_counter()
        loader = set_up()
        seconds = time.perf_counter() - start
        list(zip(range(4), loader, strict=False))
        rates = []
        for _ in range(3):
            start, samples = time.perf_counter(), 0
            for _, step in loader.steps():
                samples += len(step.ids)
                if time.perf_counter() - start > 0.7:
                    break
            rates.append(samples / (time.perf_counter() - start))
        grown = (_status("VmHWM:") - before) / 1e3
    print(f"  {name:<11}{times:>3}x {seconds:8.2f} s {sorted(rates)[1]:>12,.0f}/s {grown:8,.0f} MB")


def epochs():
    print("\nafter epochs 10, 100 and 200: private MB, threads, descriptors")
    with tempfile.TemporaryDirectory(dir=SCRATCH) as folder:
        data = workloads.ladle_dataset(workloads.molecules(10_000))
        ladle.write(data, Path(folder) / "store")
        store, edges = ladle.read(Path(folder) / "store"), np.random.randint(9999, size=(2, 99_999))
        hood = ladle.Neighborhood(ladle.Graph(edges, 9999), [5, 5])
        image_files.prepare()
        pictures = ladle.read(image_files.FOLDER / "thumbnails.rec")[:1000]
        loaders = {
            "graphs on threads": _loader(data, workers=2),
            "a store, padded": _loader(store, ladle.Budget.fit(store, pad=True), workers=2),
            "processes": _loader(data[:1000], workers=2, processes=True),
            "images": _loader(pictures, transform=images.Pipeline(images.RandomCrop(28))),
            "neighbours": _loader(np.arange(2048), transform=hood, workers=2),
        }
        for label, loader in loaders.items():
            seen = []
            for epoch in range(1, 201):
                for _ in loader:
                    pass
                if epoch in (10, 100, 200):
                    descriptors = len(os.listdir("/proc/self/fd"))
                    seen.append(
                        f"{_status('RssAnon:') // 1000}, {_status('Threads:')}, {descriptors}"
                    )
            print(f"  {label:<18}", " | ".join(seen), flush=True)


if __name__ == "__main__":
    SCRATCH.mkdir(exist_ok=True)
    if sys.argv[1:2] == ["--one"]:
        measure(sys.argv[2], int(sys.argv[3]))
        sys.exit()
    print("set-up, samples a second (median of 3), and peak memory beyond the input", flush=True)
    for name in sys.argv[1:] or [*(case.__name__ for case in CASES), "epochs"]:
        if name == "epochs":
            epochs()
        for times in () if name == "epochs" else (1, 10):
            subprocess.run([sys.executable, __file__, "--one", name, str(times)], check=True)
