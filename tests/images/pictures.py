"""Images for tests, and a way to run steps on them."""

import io

import numpy as np
from PIL import Image

from ladle import Step, images


def scene(height=48, width=64, seed=0, noise=12, channels=3):
    """Smooth waves that differ in every channel and direction, with some grain."""
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:height, :width]
    waves = [np.sin(a * x + b * y + 20 * c) for a, b, c in rng.uniform(0.05, 0.25, (channels, 3))]
    grain = rng.normal(0, noise, (height, width, channels))
    return np.clip(128 + 100 * np.stack(waves, axis=2) + grain, 0, 255).astype(np.uint8)


def encode(pixels, format="JPEG", mode=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def pillow(data, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(data)).convert(mode))


def step(count, seed=0):
    return Step(np.arange(count), np.arange(count), seed)


def run(batch, *steps, **options):
    return images.Pipeline(*steps, **{"layout": "NHWC", **options})(batch, step(len(batch)))


def gap(one, other):
    assert np.shape(one) == np.shape(other)
    return np.abs(np.asarray(one, float) - other)


def folder(root, classes=("cat", "dog"), count=3):
    """A folder for each class; gives each file's bytes, in the order in which they are read."""
    written = []
    for name in classes:
        (root / name).mkdir(parents=True)
        for i in range(count):
            written.append(encode(scene(20 + i, 30, seed=len(written))))
            (root / name / f"{i}.jpg").write_bytes(written[-1])
    return written
