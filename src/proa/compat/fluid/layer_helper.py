"""What layers written by users build on."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

from proa._engine.core.tensor import Tensor, filled
from proa._engine.ir.spec import Spec
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.parameters import start_with
from proa._lib.programs.program import Block, Program, default_main_program, default_startup_program, program_guard
from proa._lib.programs.writes import append_call, inside
from proa._lib.trees import listed
from proa.compat.fluid import _operators, layers
from proa.compat.fluid._parameters import parameter
from proa.compat.fluid.layers._activations import activate
from proa.compat.fluid.param_attr import ParamAttr
from proa.utils import unique_name

__all__ = ["LayerHelper", "LayerHelperBase"]


def _initialized(initializer: Any, spec: Spec) -> Tensor:
    initializer(result := filled(spec, 0))
    return result


def _create_var(block: Block, /, *args: Any, initializer: Any = None, **kwargs: Any) -> Any:
    """`create_var`. An `initializer` adds the call that gives the variable its value, as to a startup program."""
    variable = _plain_create_var(block, *args, **kwargs)
    if initializer is not None:
        with program_guard(block.program), inside(block):
            append_call("initialize", _initialized, (initializer, Spec(variable.shape, variable.dtype)), variable)
    return variable


_plain_create_var = Block.create_var
Block.create_var = functools.wraps(_plain_create_var)(_create_var)  # type: ignore[assignment]


class _Unpatched(type):
    def __setattr__(cls, name: str, value: Any) -> None:
        if name == "create_parameter" and cls.__module__ == __name__:
            raise NotImplementedError(f"{cls.__name__}.create_parameter cannot be replaced: layers do not call it.")
        super().__setattr__(name, value)


class LayerHelperBase(metaclass=_Unpatched):
    """Makes the parameters and variables of one layer."""

    def __init__(self, name: str, layer_type: str) -> None:
        self.name, self.layer_type = name, layer_type

    @property
    def main_program(self) -> Program:
        """The default main program."""
        return default_main_program()

    @property
    def startup_program(self) -> Program:
        """The default startup program."""
        return default_startup_program()

    def create_parameter(
        self, attr: Any, shape: Sequence[int], dtype: Any = None, is_bias: bool = False,
        default_initializer: Any = None, stop_gradient: bool = False,
    ) -> Any:  # fmt: skip
        """A parameter named after the layer, or None if `attr` is False."""
        made = parameter(self.name, shape, dtype, attr, is_bias, default_initializer)
        if stop_gradient and made is not None:
            made.stop_gradient = True
        return made

    def create_variable(self, *args: Any, **kwargs: Any) -> Any:
        """`create_var` of the current block."""
        return self.main_program.current_block().create_var(*args, **kwargs)

    def create_variable_for_type_inference(self, dtype: Any, stop_gradient: bool = False) -> Any:
        """A variable, or in dygraph a tensor, for an operator to fill."""
        if in_dynamic_mode():
            return layers.zeros([0], dtype or "float32")
        return self.create_variable(unique_name.generate(f"{self.name}.tmp"), dtype=dtype, stop_gradient=stop_gradient)

    def create_global_variable(self, persistable: bool = False, *args: Any, **kwargs: Any) -> Any:
        """`create_var` of the outermost block."""
        kwargs["persistable"] = persistable
        return self.main_program.global_block().create_var(*args, **kwargs)

    def create_or_get_global_variable(self, name: str, *args: Any, **kwargs: Any) -> tuple[Any, bool]:
        """The variable `name` of the outermost block, and whether it is new."""
        is_new = not self.main_program.global_block().has_var(name)
        return self.main_program.global_block().create_var(name, *args, **kwargs), is_new

    def set_variable_initializer(self, var: Any, initializer: Any) -> None:
        """Have the startup program give `var` its first value."""
        if in_dynamic_mode():
            return initializer(var)
        var.persistable = True
        start_with("initialize", _initialized, initializer, Spec(var.shape, var.dtype), result=var)


class LayerHelper(LayerHelperBase):
    """Makes the parameters, variables and operators of one layer, from the layer's arguments in `kwargs`."""

    def __init__(self, layer_type: str, **kwargs: Any) -> None:
        kwargs["name"] = kwargs.get("name") or unique_name.generate(layer_type)
        super().__init__(kwargs["name"], layer_type)
        self.kwargs = kwargs

    @property
    def param_attr(self) -> Any:
        """The argument `param_attr`, as a `ParamAttr` or a list of them."""
        given = self.kwargs.get("param_attr")
        return list(map(ParamAttr._to_attr, given)) if isinstance(given, list | tuple) else ParamAttr._to_attr(given)

    @property
    def bias_attr(self) -> Any:
        """The argument `bias_attr`, as a `ParamAttr` or False."""
        return ParamAttr._to_attr(self.kwargs.get("bias_attr"))

    def multiple_input(self, input_param_name: str = "input") -> list[Any]:
        """An argument as a list of variables."""
        return listed(self.kwargs.get(input_param_name))

    def input(self, input_param_name: str = "input") -> Any:
        """An argument that is one variable."""
        if len(inputs := self.multiple_input(input_param_name)) != 1:
            raise ValueError(f"{self.layer_type}: expected one {input_param_name}, got {len(inputs)}.")
        return inputs[0]

    def input_dtype(self, input_param_name: str = "input") -> Any:
        """The dtype that all variables of an argument have."""
        if len(found := {item.dtype for item in self.multiple_input(input_param_name)}) > 1:
            raise ValueError(f"{self.layer_type}: the inputs must have one dtype, got {found}.")
        return next(iter(found), None)

    def multiple_param_attr(self, length: int) -> list[Any]:
        """A `ParamAttr` for each of `length` inputs."""
        attrs = listed(self.param_attr)
        if len(attrs) not in (1, length):
            raise ValueError(f"{self.layer_type}: got {len(attrs)} parameter attributes for {length} inputs.")
        return [copy.copy(attrs[index % len(attrs)]) for index in range(length)]

    def iter_inputs_and_params(self, input_param_name: str = "input") -> Iterator[tuple[Any, Any]]:
        """Each input with its `ParamAttr`."""
        inputs = self.multiple_input(input_param_name)
        return zip(inputs, self.multiple_param_attr(len(inputs)))

    def get_parameter(self, name: str) -> Any:
        """The parameter of the main program with this name."""
        return self.main_program.global_block().var(name)

    def append_op(self, *args: Any, **kwargs: Any) -> Any:
        """`append_op` of the current block."""
        return _operators.append_op(self.main_program.current_block(), *args, **kwargs)

    def append_bias_op(self, input_var: Any, dim_start: int = 1, dim_end: int | None = None) -> Any:
        """Add a new bias over these axes, unless `bias_attr` is False."""
        bias = self.create_parameter(self.bias_attr, input_var.shape[dim_start:dim_end], input_var.dtype, True)
        return input_var if bias is None else layers.elementwise_add(input_var, bias, dim_start)

    def append_activation(self, input_var: Any) -> Any:
        """Apply the activation that the argument `act` names."""
        return activate(input_var, self.kwargs.get("act"))

    create_tmp_variable = LayerHelperBase.create_variable_for_type_inference
