"""The orders in which a `Loader` can read its source."""

from ladle._order.samplers import Blocks, Fixed, Random, Sampler, Sequential, Weighted

__all__ = ["Blocks", "Fixed", "Random", "Sampler", "Sequential", "Weighted"]
