"""Distributions, and invertible functions that reshape them."""

from proa.compat.mindspore.nn.probability import bijector, distribution

__all__ = ["bijector", "distribution"]
