"""The few of Paddle's internal operators that programs call directly."""

from __future__ import annotations

from typing import Any

from proa import tensor as functions
from proa._engine.core import views
from proa._engine.core.checks import check_float
from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.elementwise import astype, commit, widened
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, spec_of, wrap
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.suppression import multiclass_nms3
from proa._lib.optimization.rules import averaged_step

__all__ = ["asgd_", "argsort", "multiclass_nms3"]


@composite_many
def _asgd(param: Tensor, grad: Tensor, rate: Tensor, d: Tensor, y: Tensor, n: Tensor, *master: Tensor) -> list[Tensor]:
    full = [param, grad, d, y, *master]
    check_float("asgd_", *map(spec_of, full))
    if any(x.shape != param.shape for x in full) or (rate.size, n.size) != (1, 1):
        raise ShapeError(
            f"asgd_: param, grad, d, y and any master_param need one shape, got {[x.shape for x in full]}; "
            f"learning_rate and n need one element, got {rate.shape} and {n.shape}."
        )
    weight = widened(master[0] if master else param)
    tensors = [astype(x, weight.dtype) for x in (grad, d, y, reshaped(n, ()), reshaped(rate, ()))]
    weight, total = averaged_step(weight, *tensors)
    return list(map(commit, (param, d, y, *master), (weight, total, grad, weight)))


def asgd_(
    param: Tensor, grad: Tensor, learning_rate: Tensor, d: Tensor, y: Tensor, n: Tensor,
    master_param: Tensor | None = None, multi_precision: bool = False,
) -> tuple[Tensor, Tensor, Tensor, Tensor | None]:  # fmt: skip
    """In place: d += grad - y; y = grad; param -= learning_rate * d / n. Returns `param`, `d`, `y`, `master_param`.

    With `multi_precision` the step is taken on `master_param`, and `param` is its rounded copy.
    """
    if multi_precision and master_param is None:
        raise ValueError("asgd_: multi_precision=True needs a master_param.")
    master = [master_param] if multi_precision and master_param is not None else []
    results = _asgd.many(*[wrap(x._value) for x in (param, grad, learning_rate, d, y, n, *master)])
    for tensor, result in zip((param, d, y, *master), results):
        views.write(tensor, result._value)
    return param, d, y, master_param


def argsort(x: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
    """The sorted values and their indices. The settings are (axis, descending, stable), or names and values in turn."""
    names = ("axis", "descending", "stable")
    is_named = bool(settings) and isinstance(settings[0], str)
    given = dict(zip(settings[::2], settings[1::2], strict=True) if is_named else zip(names, settings))
    return functions.sort(x, **given), functions.argsort(x, **given)
