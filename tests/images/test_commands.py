"""`ladle preview`, and the image side of `ladle convert`."""

import numpy as np
import pytest
from images.pictures import encode, folder, gap, pillow, scene
from PIL import Image

import ladle
from ladle import images
from ladle._cli import main, sheet
from ladle._cli.convert_images import decoded


def ladle_(*arguments):
    return main(list(map(str, arguments)))


def test_decoded_pixels_are_those_of_the_files(tmp_path):
    files = folder(tmp_path / "train")
    data = ladle.read(tmp_path)
    same, small = decoded(data), decoded(data, 15)
    assert small.classes == data.classes and small.splits["train"][4]["label"] == 1
    for i, file in enumerate(files):
        assert np.array_equal(pillow(same[i]["image"]), pillow(file))
        expected = Image.fromarray(pillow(file)).resize(
            (15, len(pillow(file)) // 2), Image.BILINEAR
        )
        assert gap(images.decode(small.splits["train"][i]["image"]), expected).max() <= 1
    (tmp_path / "train/dog/1.jpg").write_bytes(b"")
    with pytest.raises(ValueError, match=r"dog/1\.jpg: the image is empty"):
        small.take(range(6))


def test_convert_to_records_and_on_to_a_decoded_store(tmp_path):
    files, rec, store = folder(tmp_path / "pets"), tmp_path / "a.rec", tmp_path / "a.ladle"
    assert ladle_("convert", tmp_path / "pets", rec) == 0
    assert ladle_("convert", rec, store, "--decode", "--max-side", 100) == 0
    data, crop = ladle.read(store), images.Pipeline(images.RandomResizedCrop(8))
    assert data.classes == ["cat", "dog"] and data[0]["image"].startswith(b"P6")
    assert np.array_equal(crop(data.take(range(6)))["image"], crop(files))


def test_preview_shows_the_pixels_and_applies_steps(tmp_path):
    pixels, out = scene(64, 64), tmp_path / "sheet.png"
    (tmp_path / "a.png").write_bytes(encode(pixels, "PNG"))

    def tile(*more):
        assert ladle_("preview", tmp_path / "a.png", "-o", out, "--size", 64, *more) == 0
        return pillow(out.read_bytes())[8:72, 8:72]

    assert np.array_equal(tile(), pixels)
    assert np.array_equal(tile("--step", "RandomFlip(p=1)"), pixels[:, ::-1])
    assert gap(tile("--augment"), pixels).mean() > 5


def test_preview_names_bad_images_and_spares_other_files(tmp_path, capsys):
    folder(tmp_path / "pets")
    (tmp_path / "pets/cat/1.jpg").write_bytes(b"\x1b[2J")
    assert ladle_("preview", tmp_path / "pets", "-o", tmp_path / "sheet.png") == 0
    printed = capsys.readouterr().out
    assert "cat/1.jpg: not a JPEG" in printed and "\x1b" not in printed
    mine = tmp_path / "mine.png"
    mine.write_bytes(b"precious")
    assert ladle_("preview", tmp_path / "pets", "-o", mine) == 1
    assert mine.read_bytes() == b"precious"
    assert ladle_("preview", tmp_path / "pets", "-o", tmp_path / "b.png", "--step", "print(1)") == 1
    assert "RandomCrop" in capsys.readouterr().err


def test_captions_use_the_names_of_classes():
    assert sheet._label({"label": np.int64(1)}, ["cat", "dog"]) == "dog"
    assert sheet._label({"label": ladle.Ragged(np.array([1, 0]))}, ["cat", "dog"]) == "dog, cat"
    assert sheet._label({"y": np.float32([0.25, 3])}, None) == "0.25, 3"


def test_graphs_of_every_size_are_drawn():
    def ring(count):
        return ladle.Graph(
            np.array([np.arange(count), np.roll(np.arange(count), 1)]), num_nodes=count
        )

    def colours(graph):
        picture, _ = sheet.draw(ladle.pack([graph]), np.array([0]), 160, [], 0)
        return {colour for _, colour in picture.crop((8, 8, 168, 168)).getcolors(1 << 16)}

    blue, red = (0x44, 0x77, 0xAA), (0xEE, 0x66, 0x77)
    assert colours(ring(0)) == {(255, 255, 255)}
    assert all(blue in colours(ring(count)) for count in (1, 2, 6, 400))
    edges = {("a", "to", "b"): {"edge_index": np.array([[0, 1], [2, 0]])}}
    assert {blue, red} <= colours(ladle.HeteroGraph(nodes={"a": 2, "b": 3}, edges=edges))
