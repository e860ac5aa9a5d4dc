"""Train a small CNN from a .rec file. `ladle convert FOLDER train.rec` makes one.

python examples/cnn_rec.py train.rec
"""

import argparse

import torch
from torch import nn

import ladle
from ladle import images


def block(inputs, outputs):
    return nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("path")
    parser.add_argument("--epochs", type=int, default=30)
    options = parser.parse_args(arguments)

    data = ladle.read(options.path)
    train, test = data.split([0.8, 0.2], stratify="label")
    normalize = images.Normalize([0.49, 0.48, 0.45], [0.25, 0.24, 0.26])
    augment = images.Pipeline(
        images.Resize(32), images.RandomCrop(28), images.RandomFlip(), normalize
    )
    centre = images.Pipeline(images.Resize(32), images.CenterCrop(28), normalize)

    torch.manual_seed(0)
    head = nn.Flatten(), nn.Linear(64 * 4 * 4, len(data.classes))
    model = nn.Sequential(*block(3, 16), *block(16, 32), *block(32, 64), *head)
    optimizer = torch.optim.Adam(model.parameters(), lr=2e-3)
    loader = ladle.Loader(train, 50, shuffle=True, transform=augment, to="torch")
    for _ in range(options.epochs):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch["image"]), batch["label"]).backward()
            optimizer.step()

    model.eval()
    batches = ladle.Loader(test, 200, transform=centre, to="torch")
    right = sum(int((model(b["image"]).argmax(1) == b["label"]).sum()) for b in batches)
    print(f"test accuracy {right / len(test):.1%}. {loader.stats().verdict}")
    return right / len(test)


if __name__ == "__main__":
    main()
