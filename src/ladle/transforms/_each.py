"""Lifting a function of one sample into a transform."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ladle._data import tree
from ladle._data.collate import collate
from ladle._data.step import Step, Transform, takes_two


def each(function: Callable[[Any, "np.random.Generator"], Any]) -> Transform:
    """A transform that calls `function(sample, rng)` on each sample and batches the results."""
    if not takes_two(function):
        raise TypeError(f"{function!r} cannot be called as function(sample, rng)")
    return partial(_each, function)


def _each(function: Callable[..., Any], batch: Any, step: Step) -> Any:
    pairs = zip(tree.samples(batch), step.seeds.tolist(), strict=True)
    samples = [function(sample, np.random.default_rng(seed)) for sample, seed in pairs]
    return collate(samples, step.ids.tolist()) if samples else batch
