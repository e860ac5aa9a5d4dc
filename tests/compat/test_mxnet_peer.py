"""One program under both imports. Run as a script, this file saves what the real MXNet gives."""

import pickle
import struct
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from scipy import sparse

PEER = Path(__file__).resolve().parents[2] / ".peers" / "mxnet" / "bin" / "python"
# Dropping a LibSVMIter can crash MXNet.
KEPT = []


def epochs(batches, count=4, pads=True):
    KEPT.append(batches)
    found = [str(batches.provide_data), str(batches.provide_label)]
    for _ in range(count):
        for batch in batches:
            found += [array.asnumpy() for array in batch.data + batch.label]
            found.append(f"pad {batch.pad * pads}")
        found.append("end")
        batches.reset()
    return found


def write_files(mx, folder):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 3, (7, 4)) / 4
    np.savetxt(folder / "x.csv", x, delimiter=",")
    rows = (f"{i} " + " ".join(f"{j}:{v}" for j, v in enumerate(x[i]) if v) for i in range(7))
    (folder / "x.svm").write_text("\n".join(rows) + "\n")
    (folder / "images").write_bytes(struct.pack(">4I", 2051, 7, 2, 3) + rng.bytes(42))
    (folder / "labels").write_bytes(struct.pack(">2I", 2049, 7) + bytes(range(7)))
    for suffix in ".jpg", ".png":
        names = (str(folder / f"{suffix[1:]}.{kind}") for kind in ("idx", "rec"))
        file = mx.recordio.MXIndexedRecordIO(*names, "w")
        for i in range(7):
            image = cv2.resize(rng.integers(0, 256, (3, 3, 3), np.uint8), (40, 32))
            quality = 95 if suffix == ".jpg" else 3
            file.write_idx(i, mx.recordio.pack_img((0, [i, -i], i, 0), image, quality, suffix))
        file.close()
    return x


def program(mx, folder, other):
    """It reads its own files, and the records in `other`."""
    x, io, found = write_files(mx, folder), mx.io, {}
    csv, svm, image, label = (str(folder / n) for n in ("x.csv", "x.svm", "images", "labels"))
    for tail in "pad", "discard", "roll_over":
        found[tail] = epochs(io.NDArrayIter({"b": x, "a": x[:, 0]}, x, 3, False, tail))
    it = io.NDArrayIter(x, None, 3, False, "roll_over")
    it.next()
    it.reset()
    found["roll_over, left early"] = epochs(it)
    found["csr"] = epochs(io.NDArrayIter({"x": sparse.csr_matrix(x)}, x, 3, False, "discard"))
    table = {"data_csv": csv, "data_shape": (2, 2), "batch_size": 3}
    found["csv"] = epochs(io.CSVIter(**table))
    it = io.CSVIter(**table)
    it.iter_next()
    found["getters"] = [it.getdata().asnumpy(), it.getlabel().asnumpy()]
    found["csv labels"] = epochs(io.CSVIter(**table, label_csv=csv, label_shape=(4,)))
    text = {"data_libsvm": svm, "data_shape": (4,), "batch_size": 3}
    found["libsvm"] = epochs(io.LibSVMIter(**text))
    found["libsvm labels"] = epochs(io.LibSVMIter(**text, label_libsvm=svm, label_shape=(4,)))
    for flat in 0, 1:
        digits = io.MNISTIter(image=image, label=label, batch_size=3, shuffle=0, flat=flat)
        found[f"mnist {flat}"] = epochs(digits)
    base = {"data_shape": (3, 27, 27), "batch_size": 3, "label_width": 2}
    for kind in "jpg", "png":
        for options in [
            {},
            {"dtype": "uint8", "mirror": True},
            {"mean_r": 120, "mean_b": 3, "std_g": 50, "scale": 0.25},
            {"mean_img": str(other / f"{kind}.bin"), "mirror": True},
            {"pad": 4, "fill_value": 7, "data_shape": (3, 38, 44)},
            {"resize": 64, "inter_method": 0},
        ]:
            it = io.ImageRecordIter(path_imgrec=str(other / f"{kind}.rec"), **base | options)
            found[f"{kind} {options}"] = epochs(it, pads=False)
        file = mx.recordio.MXIndexedRecordIO(
            *(str(other / kind) + s for s in (".idx", ".rec")), "r"
        )
        header, body = mx.recordio.unpack(file.read_idx(3))
        decoded = mx.image.imdecode(body).asnumpy(), mx.recordio.unpack_img(file.read())[1]
        found[kind] = [str(file.idx), str(tuple(header)), *decoded]
    turned = (other / "turned.jpg").read_bytes()
    file = mx.recordio.MXRecordIO(str(folder / "turned.rec"), "w")
    file.write(mx.recordio.pack((0, 0, 0, 0), turned))
    file.close()
    it = io.ImageRecordIter(
        path_imgrec=str(folder / "turned.rec"), data_shape=(3, 8, 8), batch_size=1
    )
    found["exif iterator"] = epochs(it, 1)
    found["exif imdecode"] = [mx.image.imdecode(turned).asnumpy()]
    return found


def test_the_same_program_gives_the_same_batches(tmp_path):
    import pytest
    from PIL import Image

    from ladle.compat import mxnet as mx

    if not PEER.exists():
        pytest.skip("MXNet is not installed; run benchmarks/install_peers.sh mxnet")
    (ours := tmp_path / "ours").mkdir()
    (theirs := tmp_path / "theirs").mkdir()
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.linear_gradient("L").resize((24, 16)).convert("RGB").save(ours / "turned.jpg", exif=exif)
    found = program(mx, ours, ours)
    subprocess.run([PEER, __file__, theirs, ours], check=True)
    expected = pickle.loads((theirs / "found").read_bytes())
    assert found.keys() == expected.keys()
    for name, items in expected.items():
        for own, item in zip(found[name], items, strict=True):
            if isinstance(item, str):
                assert own == item, name
            else:
                np.testing.assert_allclose(own, item, atol=1e-4, err_msg=name, strict=True)


if __name__ == "__main__":
    import mxnet

    folders = list(map(Path, sys.argv[1:]))
    (folders[0] / "found").write_bytes(pickle.dumps(program(mxnet, *folders)))
