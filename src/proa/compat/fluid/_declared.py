"""`framework.Parameter`, which scripts use to recognise a parameter and to declare one by hand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._engine.ir import dtypes
from proa._lib import parameters
from proa._lib.programs.parameters import declare_parameter
from proa._lib.programs.program import Block
from proa._lib.programs.variable import Variable
from proa.compat.fluid.core import VarDesc
from proa.utils import unique_name


class _OfAnyParameter(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return isinstance(instance, parameters.Parameter)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, parameters.Parameter)


class Parameter(metaclass=_OfAnyParameter):
    """A parameter of `block` with no value until a call or a loader writes one. Every parameter is an instance."""

    def __new__(
        cls, block: Block, shape: Sequence[int], dtype: Any, *, name: str | None = None, type: Any = None,
        lod_level: int | None = 0, stop_gradient: bool = False, trainable: bool = True, optimize_attr: Any = None,
        regularizer: Any = None, gradient_clip_attr: Any = None, error_clip: Any = None, do_model_average: Any = None,
    ) -> Any:  # fmt: skip
        if type not in (None, VarDesc.VarType.LOD_TENSOR) or lod_level or error_clip is not None:
            raise NotImplementedError("Parameter: types other than LOD_TENSOR, a LoD and error_clip are not supported.")
        name = name or unique_name.generate("_generated_var")
        made = declare_parameter(block, name, shape, dtypes.as_dtype(dtype))
        made.trainable, made.optimize_attr = trainable and not stop_gradient, optimize_attr or {"learning_rate": 1.0}
        made.regularizer, made.do_model_average = regularizer, do_model_average is not False
        if gradient_clip_attr is not None:
            made.gradient_clip_attr = gradient_clip_attr  # type: ignore[attr-defined]
        return made


def _kind(variable: Variable) -> Any:
    return VarDesc.VarType.LOD_TENSOR_ARRAY if variable._is_array else VarDesc.VarType.LOD_TENSOR


# What a script reads from one parameter to declare another like it.
for _name, _member in {"type": property(_kind), "error_clip": None, "gradient_clip_attr": None}.items():
    setattr(Variable, _name, _member)
