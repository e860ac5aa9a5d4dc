"""Logistic regression on sparse batches from LibSVM files, in plain NumPy and SciPy.

python examples/logistic_libsvm.py agaricus.txt.train agaricus.txt.test
"""

import argparse

import numpy as np
from scipy.special import expit

import ladle


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("train")
    parser.add_argument("test")
    parser.add_argument("--epochs", type=int, default=10)
    options = parser.parse_args(arguments)

    train = ladle.read(options.train, "libsvm")
    width = train[0]["x"].shape[1]
    test = ladle.read(options.test, "libsvm", num_features=width)

    weights, bias = np.zeros(width), 0.0
    loader = ladle.Loader(train, 64, shuffle=True)
    for _ in range(options.epochs):
        for batch in loader:
            errors = expit(batch["x"] @ weights + bias) - (batch["y"] > 0)
            weights -= batch["x"].T @ errors / len(errors)
            bias -= errors.mean()

    accuracy = np.mean((test.column("x") @ weights + bias > 0) == (test.column("y") > 0))
    print(f"test accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
