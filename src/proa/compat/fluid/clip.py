"""Gradient clipping. `need_clip(parameter)` says which parameters a clip covers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa import nn
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.optimization import clipping
from proa._lib.programs.op import op
from proa._lib.programs.program import Program, default_main_program
from proa._lib.unsupported import unsupported

__all__ = [
    "set_gradient_clip", "GradientClipByValue", "GradientClipByNorm", "GradientClipByGlobalNorm", "ErrorClipByValue",
    "append_gradient_clip_ops",
]  # fmt: skip

Choice = Callable[[Any], bool] | None

ErrorClipByValue = unsupported("paddle.fluid.clip.ErrorClipByValue", "clip the gradients of the parameters instead.")


class GradientClipByValue(nn.ClipGradByValue):
    """Limits each element to [min, max]; `min` is -max by default."""

    def __init__(self, max: float, min: float | None = None, need_clip: Choice = None) -> None:
        super().__init__(max, min)
        self._need_clip_func = need_clip


class GradientClipByNorm(nn.ClipGradByNorm):
    """Limits the L2 norm of each gradient."""

    def __init__(self, clip_norm: float, need_clip: Choice = None) -> None:
        super().__init__(clip_norm)
        self._need_clip_func = need_clip


class GradientClipByGlobalNorm(nn.ClipGradByGlobalNorm):
    """Limits the joint L2 norm of the gradients of `group_name`."""

    _rewrites_grad = False

    def __init__(self, clip_norm: float, group_name: str = "default_group", need_clip: Choice = None) -> None:
        super().__init__(clip_norm, group_name)
        self._need_clip_func = need_clip


def set_gradient_clip(clip: Any, param_list: Sequence[Any] | None = None, program: Program | None = None) -> None:
    """Have a later `minimize` clip these parameters or names, or all that `program` has so far."""
    if not isinstance(clip, clipping.ClipGradBase):
        raise TypeError(f"set_gradient_clip: expected a clip such as GradientClipByNorm, got {clip!r}.")
    block = (program or default_main_program()).global_block()
    for param in block.all_parameters() if param_list is None else param_list:
        vars(block.var(param) if isinstance(param, str) else param)["gradient_clip_attr"] = clip


def append_gradient_clip_ops(param_grads: Sequence[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
    """The pairs, with each gradient under the clip that `set_gradient_clip` gave its parameter."""
    pairs = [(param, grad) for param, grad in param_grads if grad is not None]
    groups: dict[Any, list[int]] = {}
    for index, (param, _) in enumerate(pairs):
        if (clip := getattr(param, "gradient_clip_attr", None)) is not None:
            groups.setdefault(getattr(clip, "group_name", clip), []).append(index)
    for indices in groups.values():
        with default_main_program()._optimized_guard():
            grads = _clipped(pairs[indices[0]][0].gradient_clip_attr, [pairs[index][1] for index in indices])
        for index, grad in zip(indices, grads):
            pairs[index] = pairs[index][0], grad
    return pairs


@op
def _clipped(clip: clipping.ClipGradBase, grads: list[Tensor]) -> list[Tensor]:
    return clip._clipped(grads, [scalar(bound, dtypes.float64) for bound in clip._bounds()])
