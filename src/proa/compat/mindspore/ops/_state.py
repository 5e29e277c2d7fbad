"""Ops with effects: assignment, and the flag that says whether gradients overflowed."""

from __future__ import annotations

from typing import Any

from proa._engine.core.indexing import expanded
from proa._engine.core.primitives.elementwise import astype, commit
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import filled, scalar, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa.compat.mindspore._autograd import local, overflows
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.ops._table import define

_STATUS = Spec((8,), dtypes.float32)


def _operands(variable: Tensor, value: Any) -> tuple[Core, Core]:
    if not isinstance(variable, Tensor):
        raise TypeError(f"assign: the variable must be a Parameter or a Tensor, got {type(variable).__name__}.")
    old = wrap(variable._stored()._value)
    new = value._stored() if isinstance(value, Tensor) else as_core(value, old.dtype)
    new = astype(wrap(new._value), old.dtype)
    if new.shape != old.shape and new.size != 1:
        raise ValueError(f"assign: the variable has the shape {variable.shape}, but the value {tuple(new.shape)}.")
    return old, new if new.shape == old.shape else expanded(reshaped(new, ()), variable.shape)


def _committed(variable: Tensor, old: Core, new: Core) -> Tensor:
    variable._write(commit(old, new))
    return variable


def assign(variable: Tensor, value: Any) -> Tensor:
    """Give `variable` the elements of `value`."""
    return _committed(variable, *_operands(variable, value))


def assign_add(variable: Tensor, value: Any) -> Tensor:
    """Add `value` to `variable`."""
    old, change = _operands(variable, value)
    return _committed(variable, old, old + change)


def assign_sub(variable: Tensor, value: Any) -> Tensor:
    """Subtract `value` from `variable`."""
    old, change = _operands(variable, value)
    return _committed(variable, old, old - change)


def _float_status(x: Tensor) -> Tensor:
    """[1.0] if an element is infinite or NaN, and otherwise [0.0]."""
    return shell(reshaped(astype(overflows(wrap(x._tensor._value)), dtypes.float32), [1]))


def _watch() -> Tensor:
    """Begin to watch gradients for overflow. The result is eight zeros."""
    local.overflow = scalar(False, dtypes.bool_)
    return shell(filled(_STATUS, 0))


def _clear_status(x: Tensor) -> Tensor:
    """Forget any overflow, and make `x` zero."""
    x._write(filled(x._stored()._value.spec, 0))
    return _watch()


def _get_status(x: Tensor) -> Tensor:
    """Write ones into `x` if a gradient overflowed since the status was cleared. The result is eight zeros."""
    flag, local.overflow = local.overflow, None
    if flag is not None:
        assign(x, shell(flag))
    return shell(filled(_STATUS, 0))


def _print(*input_x: Any) -> None:
    """Print each argument on a line."""
    print(*[each if isinstance(each, str) else repr(each) for each in input_x], sep="\n")


_ROWS: dict[str, Any] = {
    "Assign assign": assign,
    "AssignAdd assign_add": assign_add,
    "AssignSub assign_sub": assign_sub,
    "FloatStatus": _float_status,
    "NPUAllocFloatStatus": _watch,
    "NPUClearFloatStatus": _clear_status,
    "NPUGetFloatStatus": _get_status,
    "Print print_": _print,
}
define(_ROWS, is_translated=False)
