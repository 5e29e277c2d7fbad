"""`paddle.special`: second names of a few functions."""

from proa.nn.functional import softmax
from proa.tensor import expm1, logsumexp

__all__ = ["expm1", "logsumexp", "softmax"]
