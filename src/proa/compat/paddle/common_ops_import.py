"""What programs import in order to wrap Paddle's internal operators."""

from __future__ import annotations

from typing import Any, NoReturn

from proa.compat.paddle.base import core
from proa.compat.paddle.base._internals import (
    check_dtype,
    check_type,
    check_variable_and_dtype,
    convert_dtype,
    convert_np_dtype_to_dtype_,
    in_dygraph_mode,
)
from proa.static import Variable, default_main_program

__all__ = [
    "LayerHelper", "Variable", "check_dtype", "check_type", "check_variable_and_dtype", "convert_dtype", "core",
    "default_main_program", "in_dygraph_mode", "convert_np_dtype_to_dtype_",
]  # fmt: skip


class LayerHelper:
    """Appends no operators. Wrappers make one before they ask for the mode, and need it only in static mode."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        self.layer_type, self.kwargs = layer_type, kwargs

    def input_dtype(self, input_param_name: str = "input") -> Any:
        """The dtype of the tensor that was given under this name."""
        return self.kwargs[input_param_name].dtype

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("LayerHelper cannot append Paddle's operators to a program. Call the functions.")

    append_op = create_variable_for_type_inference = create_parameter = _refuse
