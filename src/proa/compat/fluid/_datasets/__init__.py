"""`paddle.dataset`: readers of the common data sets."""

from proa.compat.fluid._datasets import cifar, mnist

__all__ = ["mnist", "cifar"]
