"""Trainable tensors, how they are described, and their generated names."""

from __future__ import annotations

import copy
import operator
from collections.abc import Sequence
from typing import Any

from proa._engine.core import devices, views
from proa._engine.core.operands import as_tensor
from proa._engine.core.tensor import Tensor, filled
from proa._engine.core.value import Value, new_object
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Shape, Spec
from proa._lib.initializers.base import Initializer, global_initializers
from proa._lib.initializers.fixed import Assign, Constant
from proa._lib.initializers.random import XavierUniform
from proa._lib.mode import in_dynamic_mode
from proa._lib.names import generate as unique_name


class ParamAttr:
    """How to make and train a parameter. `learning_rate` scales the optimizer's; `regularizer` replaces its decay."""

    def __init__(
        self,
        name: str | None = None,
        initializer: Initializer | None = None,
        learning_rate: float = 1.0,
        regularizer: Any = None,
        trainable: bool = True,
        do_model_average: bool = True,
        need_clip: bool = True,
    ) -> None:
        if name is not None and not (isinstance(name, str) and name):
            raise ValueError(f"ParamAttr: name must be a string that is not empty, got {name!r}.")
        if initializer is not None and not callable(initializer):
            raise TypeError(f"ParamAttr: initializer must be an Initializer, got {initializer!r}.")
        self.name, self.initializer, self.learning_rate = name, initializer, float(learning_rate)
        self.regularizer, self.trainable = regularizer, trainable
        self.do_model_average, self.need_clip = do_model_average, need_clip

    @staticmethod
    def _to_attr(attr: Any) -> Any:
        """A `ParamAttr` for any of its short forms; False, which means no parameter, stays False."""
        if attr is False or isinstance(attr, ParamAttr):
            return attr
        if attr is None or attr is True:
            return ParamAttr()
        if isinstance(attr, str):
            return ParamAttr(name=attr)
        if isinstance(attr, Initializer):
            return ParamAttr(initializer=attr)
        if hasattr(attr, "coeff") or hasattr(attr, "_coeff"):  # a regularizer, whose module stands above this one
            return ParamAttr(regularizer=attr)
        raise TypeError(f"Expected a ParamAttr, a name, an initializer, a regularizer or a bool, got {attr!r}.")


class Parameter(Tensor):
    """A tensor that a `Layer` registers and an optimizer trains. It shares the elements of the tensor `data`."""

    name: str = ""
    persistable: bool = True
    is_distributed: bool = False
    block: Any = None  # Programs pass it on to an initializer, which has no use for it.
    regularizer: Any = None
    need_clip: bool = True
    do_model_average: bool = True

    def __init__(self, data: Any, requires_grad: bool = True) -> None:
        data = as_tensor(data)
        self._describe(data._value, unique_name("parameter"), ParamAttr(trainable=requires_grad))
        views.tie(self, data)

    def _describe(self, value: Value, name: str, attr: ParamAttr) -> None:
        self._value, self._node, self.stop_gradient = value, None, not attr.trainable
        self.name, self.optimize_attr = name, {"learning_rate": attr.learning_rate}
        self.regularizer, self.need_clip = attr.regularizer, attr.need_clip
        self.do_model_average = attr.do_model_average

    @classmethod
    def from_tensor(cls, tensor: Tensor, trainable: bool = True) -> Parameter:
        """A parameter that shares the elements of `tensor`."""
        return cls(tensor, trainable)

    def initialize(self) -> None:
        """Accepted without effect: a parameter made under `LazyGuard` has its values already."""

    @property
    def trainable(self) -> bool:
        """The opposite of `stop_gradient`."""
        return not self.stop_gradient

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        self.stop_gradient = not trainable

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


def make_parameter(
    owner: str,
    shape: Sequence[int],
    dtype: Any,
    attr: Any,
    is_bias: bool,
    default_initializer: Initializer | None,
    order: Shape | None = None,
) -> Any:
    """A parameter named after `owner` that lies in memory in `order`, or None if `attr` is False."""
    if (attr := ParamAttr._to_attr(attr)) is False:
        return None
    try:
        sizes = [operator.index(size) for size in shape]
    except TypeError:
        raise TypeError(f"create_parameter: shape must be a list of integers, got {shape!r}.") from None
    initializer = attr.initializer or global_initializers["bias" if is_bias else "weight"] or default_initializer
    if initializer is None:
        initializer = Constant() if is_bias else XavierUniform()
    if isinstance(initializer, Assign) and in_dynamic_mode() and initializer._value.shape not in ([], sizes):
        sizes, order = initializer._value.shape, None
    spec = Spec(sizes, dtypes.default_float() if dtype is None else dtypes.as_dtype(dtype), order)
    parameter = new_object(Parameter)
    parameter._describe(filled(spec, 0)._value, attr.name or unique_name(f"{owner}.{'b' if is_bias else 'w'}"), attr)
    with devices.setting_up():
        initializer(parameter, None)
    parameter._value = devices.starting_state(parameter._value)
    return parameter


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Parameter:
    """A parameter outside any layer. With no initializer, a bias is zero and a weight is Xavier-uniform."""
    if (attr := copy.copy(ParamAttr._to_attr(attr))) is not False:
        attr.name = attr.name or name
    return make_parameter(unique_name("create_parameter"), shape, dtype, attr, is_bias, default_initializer)
