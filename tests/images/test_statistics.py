import struct

import numpy as np
import pytest
from images.pictures import encode, scene

import ladle
from ladle import images


def test_statistics_match_numpy_and_survive_saving(tmp_path):
    pixels = np.stack([scene(10, 12, seed) for seed in range(600)])
    found = images.statistics(
        ladle.arrays({"image": pixels}), images.Pipeline(images.CenterCrop(8))
    )
    found.save(tmp_path / "stats")
    crops = pixels[:, 1:9, 2:10].transpose(0, 3, 1, 2) / 255
    for stats in found, images.Statistics.load(tmp_path / "stats"):
        assert stats.count == 600 and np.allclose(stats.image, crops.mean(axis=0))
        assert np.allclose([stats.mean, stats.std], [crops.mean((0, 2, 3)), crops.std((0, 2, 3))])


def test_images_of_several_sizes_have_no_mean_image(tmp_path):
    pixels = [scene(10, 12), scene(30, 7, 1), scene(10, 12, 2)]
    files = [encode(one, "PNG") for one in pixels]
    images.statistics(ladle.arrays(files)).save(tmp_path / "stats.npz")
    stats = images.Statistics.load(tmp_path / "stats.npz")
    every = np.concatenate([one.reshape(-1, 3) for one in pixels]) / 255
    assert stats.image is None and np.allclose(
        [stats.mean, stats.std], [every.mean(0), every.std(0)]
    )
    with pytest.raises(ValueError, match="sample 3: the image is empty"):
        images.statistics(ladle.arrays([*files, b""]))


@pytest.mark.parametrize(
    "array_header",
    [
        struct.pack("<Iii3q", 0xF993FAC9, 0, 3, 3, 2, 4),
        struct.pack("<Iii3q", 0xF993FACA, 0, 3, 3, 2, 4),
        struct.pack("<Ii3q", 0xF993FAC8, 3, 3, 2, 4),
        struct.pack("<4I", 3, 3, 2, 4),
    ],
)
def test_every_layout_of_mxnets_mean_file(tmp_path, array_header):
    levels, path = np.arange(24, dtype="<f4").reshape(3, 2, 4), tmp_path / "mean.bin"
    data = (
        struct.pack("<3Q", 0x112, 0, 1)
        + array_header
        + struct.pack("<3i", 1, 0, 0)
        + levels.tobytes()
    )
    path.write_bytes(data + bytes(8))
    assert np.allclose(images.read_mean(path) * 255, levels)
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"mean\.bin.*cut off"):
            images.read_mean(path)


def test_a_written_mean_file_has_mxnets_layout(tmp_path):
    mean, path = scene(28, 28).transpose(2, 0, 1), tmp_path / "mean.bin"
    images.write_mean(path, mean / 255)
    data = path.read_bytes()
    assert len(data) == 9504 and data.endswith(b"mean_img")
    assert np.array_equal(np.frombuffer(data, "<f4", mean.size, 72), mean.ravel())
    with pytest.raises(ValueError, match="use read_mean"):
        images.Statistics.load(path)


def test_statistics_of_bare_arrays():
    pixels = np.stack([scene(10, 12, seed) for seed in range(3)])
    for data in pixels, {"x": pixels}:
        assert np.allclose(images.statistics(data).mean, pixels.mean(axis=(0, 1, 2)) / 255)
