"""Small functions that Paddle keeps in `incubate`."""

from __future__ import annotations

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa.nn import functional

__all__ = ["shuffle_batch", "identity_loss", "softmax_mask_fuse", "softmax_mask_fuse_upper_triangle"]


def shuffle_batch(x: Tensor, seed: int | None = None) -> Tensor:
    """The vectors along the last axis of `x`, in random order. A `seed` fixes the order.

    >>> sorted(paddle.incubate.layers.shuffle_batch(paddle.to_tensor([[1, 2], [3, 4]])).tolist())
    [[1, 2], [3, 4]]
    """
    if seed is not None and not in_dynamic_mode():
        raise NotImplementedError("shuffle_batch: seed is not supported in static mode; call paddle.seed.")
    rows = tensor.flatten(x, 0, -2) if x.ndim > 1 else x
    if seed is None:
        order = tensor.argsort(tensor.rand_like(rows[:, 0] if x.ndim > 1 else rows, dtype="float64"))
    else:
        order = tensor.randperm(len(rows), generator=tensor.Generator().manual_seed(int(seed)))
    shuffled = tensor.index_select(rows, order)
    return shuffled if x.ndim <= 2 else tensor.reshape(shuffled, tensor.shape(x) if -1 in x.shape else x.shape)


def identity_loss(x: Tensor, reduction: str | int = "none") -> Tensor:
    """`x` reduced by "sum" (0), "mean" (1) or "none" (2)."""
    if reduction in ("none", 2):
        return x
    if reduction not in ("sum", 0, "mean", 1):
        raise ValueError(f"identity_loss: reduction must be 'sum', 'mean' or 'none', got {reduction!r}.")
    return x.sum() if reduction in ("sum", 0) else x.mean()


def softmax_mask_fuse(x: Tensor, mask: Tensor, name: str | None = None) -> Tensor:
    """The softmax of `x + mask` along the last axis."""
    return functional.softmax(x + mask)


def softmax_mask_fuse_upper_triangle(x: Tensor) -> Tensor:
    """The softmax along the last axis of the entries on and below the diagonal. The others give 0."""
    return functional.softmax(x + tensor.triu(tensor.full_like(x, float("-inf")), 1))
