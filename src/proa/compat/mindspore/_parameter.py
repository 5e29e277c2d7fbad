"""Named tensors that cells register and optimizers train."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from typing import Any

from proa._engine.core import devices, views
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.primitives.elementwise import astype, conform
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import filled, from_array, read, wrap
from proa._engine.ir.spec import Shape, Spec
from proa.compat.mindspore._tensor import Tensor, as_core, core_dtype, shell
from proa.compat.mindspore.common.initializer import Initializer, initializer

__all__ = ["Parameter", "ParameterTuple"]

UNNAMED = "Parameter"


class Parameter(Tensor):
    """A tensor with a name. It is on the tape only while a gradient is being taken for it."""

    # `_leaf` is the same object for life. Ops read `_tensor`, which is a cast of it inside a cell set `to_float`.
    _leaf: Core
    is_init = False
    sliced = False
    cache_enable = False
    comm_fusion = 0

    def __init__(
        self, default_input: Any, name: str | None = None, requires_grad: bool = True, layerwise_parallel: bool = False,
        parallel_optimizer: bool = True,
    ) -> None:  # fmt: skip
        if not isinstance(requires_grad, bool):
            raise TypeError(f"Parameter: requires_grad must be a bool, got {requires_grad!r:.80}.")
        if name is not None and not isinstance(name, str):
            raise ValueError(f"Parameter: name must be a string or None, got {name!r:.80}.")
        self._leaf = self._tensor = wrap(devices.starting_state(as_core(default_input)._value))
        if isinstance(default_input, Tensor) and views.has_array(default_input._tensor):
            views.tie(self._leaf, default_input._tensor)
        self.name, self.requires_grad = name or UNNAMED, requires_grad
        self.layerwise_parallel, self.parallel_optimizer = layerwise_parallel, parallel_optimizer

    def _laid_out(self, order: Shape | None) -> Parameter:
        """Keep the axes in memory in `order` from now on."""
        spec = self._leaf._value.spec
        views.unlink(self._leaf)
        self._leaf._value = from_array(read(self._leaf), Spec(spec.shape, spec.dtype, order).order)._value
        return self

    def _stored(self) -> Core:
        return self._leaf

    def _write(self, new: Core) -> None:
        leaf, value = self._leaf, new._value
        if value.spec is not leaf._value.spec and value.spec.shape == leaf._value.spec.shape:
            with grad_mode(False):
                value = conform(new, leaf._value.spec.with_dtype(new.dtype))._value
        views.write(leaf, value)
        self._cast_again()

    def _cast_again(self) -> None:
        if self._tensor is not self._leaf:
            self._tensor = astype(self._leaf, self._tensor.dtype)

    @property
    def data(self) -> Parameter:
        """This parameter."""
        return self

    @property
    def default_input(self) -> Parameter:
        """This parameter. Assigning to it is `set_data`."""
        return self

    @default_input.setter
    def default_input(self, data: Any) -> None:
        self.set_data(data)

    def set_data(self, data: Any, slice_shape: bool = False) -> Parameter:
        """Take the elements of `data`, in this parameter's dtype. The shape may change only with `slice_shape`."""
        spec = self._leaf._value.spec
        new = filled(spec, data) if isinstance(data, int | float) else wrap(as_core(data)._value)
        if new.dtype.is_float and not spec.dtype.is_float:
            raise TypeError(f"set_data: {self.name} holds {self.dtype}, and cannot take floating-point data.")
        if tuple(new.shape) != spec.shape and not slice_shape:
            if not new.size == spec.size == 1:
                raise ValueError(f"set_data: {self.name} has the shape {spec.shape}, got {tuple(new.shape)}.")
            new = reshaped(new, spec.shape)
        views.unlink(self._leaf)  # As in the original, an array or a view of the old elements keeps them.
        self._write(astype(new, spec.dtype))
        return self

    set_parameter_data = set_data

    def set_dtype(self, dtype: Any) -> Any:
        """Convert the elements in place."""
        self._write(astype(wrap(self._leaf._value), core_dtype(dtype)))
        return dtype

    def value(self) -> Tensor:
        """The present elements, as a tensor that later updates leave alone."""
        return shell(views.alias(self._tensor))

    def clone(self, init: Any = "same") -> Parameter:
        """A parameter like this one, with the same elements or with those that `init` gives."""
        twin, spec = copy.deepcopy(self), self._leaf._value.spec
        if isinstance(init, str) and init in ("zeros", "ones"):
            init = int(init == "ones")
        if isinstance(init, Initializer) or (isinstance(init, str) and init != "same"):
            init = initializer(init, spec.shape, self.dtype)
        if not isinstance(init, str):
            twin._leaf._value = devices.starting_state(twin.set_data(init)._leaf._value)
        return twin

    def copy(self) -> Parameter:
        """`clone`, with the same elements."""
        return self.clone()

    def _attributes(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("_leaf", "_tensor")}

    def __deepcopy__(self, memo: dict[int, Any]) -> Parameter:
        return _rebuilt(type(self), wrap(self._leaf._value), self._attributes())

    def __copy__(self) -> Parameter:
        return self.clone()

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuilt, (type(self), wrap(self._leaf._value), self._attributes())

    def __repr__(self) -> str:
        head = f"name={self.name}, shape={self.shape}, dtype={self.dtype}"
        return f"Parameter ({head}, requires_grad={self.requires_grad})"

    __str__ = __repr__


def move_statistics(statistics: Sequence[Tensor], moved: Sequence[Core]) -> None:
    """Give the moving statistics of one layer their next values."""
    views.move_statistics([each._stored() for each in statistics], [core._value for core in moved])
    for each in statistics:
        if isinstance(each, Parameter):
            each._cast_again()


def _rebuilt(kind: type[Parameter], leaf: Core, attributes: dict[str, Any]) -> Parameter:
    parameter = object.__new__(kind)
    parameter._leaf = parameter._tensor = leaf
    for name, value in attributes.items():
        setattr(parameter, name, value)
    return parameter


class ParameterTuple(tuple[Parameter, ...]):
    """A tuple of parameters, which a cell registers under their own names."""

    def __new__(cls, iterable: Iterable[Parameter]) -> ParameterTuple:
        self = super().__new__(cls, iterable)
        for item in self:
            if not isinstance(item, Parameter):
                raise TypeError(f"ParameterTuple: expected parameters, got {type(item).__name__}.")
        return self

    def clone(self, prefix: str, init: Any = "same") -> ParameterTuple:
        """A clone of each, named "<prefix>.<name>"."""
        twins = ParameterTuple(parameter.clone(init) for parameter in self)
        for twin in twins:
            twin.name = f"{prefix}.{twin.name}"
        return twins
