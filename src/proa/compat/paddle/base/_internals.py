"""Helpers that are private in Paddle, and that programs use all the same."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections.abc import Callable, Collection, Iterator
from types import SimpleNamespace
from typing import Any

from proa import enable_static
from proa._engine import release
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import DType, as_dtype
from proa._lib import mode
from proa._lib.mode import in_dynamic_mode
from proa._lib.parameters import Parameter
from proa._lib.places import Place, current, resolve
from proa._lib.programs.datasets import DatasetFactory
from proa._lib.unsupported import unsupported

__all__ = [
    "EagerParamBase", "ParamBase", "LayerHelper", "DatasetFactory", "in_dygraph_mode", "in_pir_mode", "use_pir_api",
    "in_dynamic_or_pir_mode", "dygraph_only", "guard", "convert_np_dtype_to_dtype_", "convert_dtype", "check_type",
    "check_dtype", "check_variable_and_dtype", "non_static_only",
]  # fmt: skip

EagerParamBase = ParamBase = Parameter
in_dygraph_mode = _non_static_mode = in_dynamic_mode
LayerHelper = unsupported("paddle.base.layer_helper.LayerHelper", "it appends Paddle's operators. Call the functions.")


def use_pir_api() -> bool:
    """Whether the release that proa follows has the newer kind of program. proa's own are of one kind."""
    return release.of("paddle") >= (3,)


def in_pir_mode() -> bool:
    """`use_pir_api()` in static mode, and False in dynamic mode."""
    return use_pir_api() and not in_dynamic_mode()


def in_dynamic_or_pir_mode() -> bool:
    """`in_dynamic_mode() or in_pir_mode()`."""
    return in_dynamic_mode() or use_pir_api()


def _current_expected_place() -> Place:
    return current()


_current_expected_place_ = _current_expected_place


def _dygraph_tracer() -> SimpleNamespace | None:
    """What programs read of Paddle's tracer, to repeat a computation as it was."""
    if not in_dynamic_mode():
        return None
    policy = state.policy
    return _Tracer(
        _has_grad=state.grad_enabled, _amp_level=AmpLevel[policy.level if policy else "O0"],
        _amp_dtype=policy.dtype.name if policy else "float32",
        _get_amp_op_list=lambda: (set(policy.white), set(policy.black)) if policy else (set(), set()),
    )  # fmt: skip


class _Tracer(SimpleNamespace):
    def __setattr__(self, name: str, value: Any) -> None:
        raise NotImplementedError(f"The tracer's {name} cannot be set. Use set_grad_enabled or amp.auto_cast.")


AmpLevel = enum.Enum("AmpLevel", "O0 O1 O2 OD", start=0)
# Paddle compares strides and dtypes between its modes, unless it is told not to. In proa the modes cannot differ.
_no_check_dy2st_diff = _stride_in_no_check_dy2st_diff = contextlib.nullcontext
LOSS_NAN_ERROR, LOSS_INF_ERROR = "The loss is NaN", "The loss is infinite"


def dygraph_only(func: Callable[..., Any]) -> Callable[..., Any]:
    """Have `func` raise in static mode."""

    @functools.wraps(func)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not in_dynamic_mode():
            raise RuntimeError(f"{func.__name__} works only in dynamic mode. Call paddle.disable_static() first.")
        return func(*args, **kwargs)

    return call


non_static_only = dygraph_only


@contextlib.contextmanager
def guard(place: Any = None) -> Iterator[None]:
    """Dynamic mode for the length of a block."""
    resolve("guard", place)
    was_static = mode.leave_static is not None
    mode.disable_static()
    try:
        yield
    finally:
        (enable_static if was_static else mode.disable_static)()


def convert_np_dtype_to_dtype_(np_dtype: Any) -> DType:
    """The dtype that a name or a NumPy type stands for."""
    return as_dtype(np_dtype)


def convert_dtype(dtype: Any) -> str:
    """The name of a dtype. As in Paddle, that of bfloat16 is "uint16"."""
    return as_dtype(dtype).name.replace("bfloat16", "uint16")


def check_type(input: Any, input_name: str, expected_type: Any, op_name: str, extra_message: str = "") -> None:
    """In static mode, raise unless `input` is of `expected_type`."""
    if not in_dynamic_mode() and not isinstance(input, expected_type):
        raise TypeError(f"{op_name}: {input_name} must be {expected_type}, got {type(input).__name__}. {extra_message}")


def check_dtype(
    input_dtype: Any, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """In static mode, raise unless the name of `input_dtype` is among `expected_dtype`."""
    if not in_dynamic_mode() and (name := convert_dtype(input_dtype)) not in expected_dtype:
        raise TypeError(
            f"{op_name}: the dtype of {input_name} must be in {expected_dtype}, got {name}. {extra_message}"
        )


def check_variable_and_dtype(
    input: Any, input_name: str, expected_dtype: Collection[str], op_name: str, extra_message: str = ""
) -> None:
    """In static mode, raise unless `input` is a tensor with one of these dtypes."""
    check_type(input, input_name, Tensor, op_name, extra_message)
    check_dtype(getattr(input, "dtype", None), input_name, expected_dtype, op_name, extra_message)
