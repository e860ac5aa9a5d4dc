"""One program under both imports. Run as a script, this file saves what MindSpore gives."""

import json
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np

PEER = Path(__file__).resolve().parents[2] / ".peers" / "mindspore" / "bin" / "python"


def seen(data):
    def short(value):
        return [str(value.dtype), list(value.shape), zlib.crc32(np.ascontiguousarray(value))]

    rows = data.create_dict_iterator(num_epochs=1, output_numpy=True)
    return [[[name, *short(value)] for name, value in row.items()] for row in rows]


def program(ds, data):
    def pairs(**options):
        rows = [(np.array(i), np.full(2, i, np.float32)) for i in range(7)]
        return ds.GeneratorDataset(rows, ["a", "b"], **options)

    class Stuttering(ds.Sampler):
        counter = 0

        def __iter__(self):
            return iter([self.counter] * self.num_samples)

        def reset(self):
            self.counter += 1

    def manifest(name="test5trainimgs.json", **options):
        return ds.ManifestDataset(f"dataset/testManifestData/{name}", **options)

    def folder(**options):
        return ds.ImageFolderDataset(str(data / "images/cifar10/test"), shuffle=False, **options)

    parent = ds.DistributedSampler(2, 1, False)
    parent.add_child(ds.SequentialSampler(1, 3))
    swapped = manifest(sampler=ds.RandomSampler())
    swapped.use_sampler(ds.SequentialSampler(3, 4))
    cases = {
        "repeat, batch": pairs(shuffle=False).repeat(2).batch(3),
        "batch, repeat": pairs(shuffle=False).batch(3, True).repeat(2),
        "map": pairs(shuffle=False)
        .map(lambda b: (b + 1, b * 2), "b", ["y", "z"])
        .map(lambda y: y + 3)
        .batch(4),
        "rename": pairs(shuffle=False).map(lambda b, a: (a, b), ["b", "a"], ["y", "z"]),
        "rows as lists": ds.GeneratorDataset([[np.ones(2)], [np.ones(2)]], "a"),
        "zip": ds.GeneratorDataset(zip(np.eye(3), strict=True), "a", shuffle=False).repeat(2),
        "list": pairs(sampler=[4, 2]),
        "child": manifest(sampler=parent),
        "use_sampler": swapped,
        "subclass": manifest(sampler=Stuttering(2)).repeat(3),
        "several labels": manifest("test.manifest", shuffle=False),
        "eval": manifest("test.manifest", shuffle=False, usage="eval", class_indexing={"dog": 4}),
        "decode": manifest(sampler=ds.SequentialSampler(1, 1), decode=True),
        "folder": folder(num_shards=7, shard_id=6),
        "decoded folder": folder(decode=True, class_indexing={"dog": 0, "cat": 7}).batch(64),
    }
    for shard, offset in np.ndindex(3, 5):
        sampler = ds.DistributedSampler(3, shard, False, offset=offset - 1)
        cases[f"shard {shard}, offset {offset - 1}"] = pairs(sampler=sampler)
    return {name: seen(case) for name, case in cases.items()}


def test_the_same_program_gives_the_same_rows(real_data, tmp_path, monkeypatch):
    import pytest

    from ladle.compat import mindspore as ds

    if not PEER.exists():
        pytest.skip("MindSpore is not installed; run benchmarks/install_peers.sh mindspore")
    monkeypatch.chdir(real_data / "manifest/mindspore/data")
    subprocess.run([PEER, __file__, real_data, tmp_path / "found"], check=True)
    expected = json.loads((tmp_path / "found").read_text())
    for name, rows in program(ds, real_data).items():
        assert rows
        assert rows == expected[name], name


if __name__ == "__main__":
    import mindspore.dataset

    Path(sys.argv[2]).write_text(json.dumps(program(mindspore.dataset, Path(sys.argv[1]))))
