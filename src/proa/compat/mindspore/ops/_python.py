"""Operators on Python's own values, hooks, loops and summaries. They take and give MindSpore's tensors."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from proa import tensor as paddle
from proa._engine.core.primitives.lookup import require
from proa._engine.core.views import alias
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._autograd import detached, with_bprop, with_gradient
from proa.compat.mindspore._tensor import Function, Tensor, as_core, flattened, shell
from proa.compat.mindspore.ops._table import define, refuse


def _insert_gradient_of(input_x: Any, *, f: Function) -> Any:
    """`input_x`, whose gradient is passed through `f`."""

    def rule(dout: Any) -> list[Tensor]:
        result = f(dout)
        return flattened(dout if result is None else result)

    return with_gradient("InsertGradientOf", input_x, flattened(input_x), rule)


def _hook_backward(input: Any, *, hook_fn: Function, cell_id: str = "") -> Any:
    """`input`, whose gradient is shown to `hook_fn` in a tuple, and replaced by what that returns."""
    return _insert_gradient_of(input, f=lambda dout: hook_fn((dout,)))


def _custom(
    *inputs: Any, func: Function, out_shape: Any = None, out_dtype: Any = None, func_type: str = "pyfunc",
    bprop: Any = None, reg_info: Any = None,
) -> Any:  # fmt: skip
    """A function of NumPy arrays as an operator, with `bprop(*inputs, out, dout)` as its gradient."""
    refuse("Custom", func_type=(func_type, "pyfunc"))

    def forward(*args: Any) -> Any:
        result = func(*[each.asnumpy() if isinstance(each, Tensor) else each for each in args])
        kinds = out_dtype(*[getattr(each, "dtype", each) for each in args]) if callable(out_dtype) else out_dtype
        if isinstance(result, tuple | list):
            return tuple(Tensor(each, kind) for each, kind in zip(result, kinds or [None] * len(result)))
        return Tensor(np.asarray(result), kinds)

    def missing(*args: Any) -> Any:
        raise NotImplementedError("Custom: the operator has no gradient. Give it a bprop.")

    return with_bprop("Custom", forward, bprop or missing, inputs)


def _summary(name: str, value: Tensor) -> None:
    """Accepts a value for a summary. Nothing records it."""


def _assert(condition: Any, input_data: Any, *, summarize: int = 3) -> None:
    """Raise unless `condition` holds."""
    if not condition:
        shown = [each.asnumpy().ravel()[:summarize] for each in input_data]
        raise AssertionError(f"Assert: the condition does not hold. The data: {shown}")


def _check_numerics(x: Tensor) -> Tensor:
    """`x`, or an error if an element is infinite or NaN."""
    require("CheckNumerics: the count of elements that are not finite,", paddle.isfinite(x._tensor))
    return shell(alias(x._tensor))


def _while_loop(cond_func: Function, loop_func: Function, init_val: Any) -> Any:
    """Apply `loop_func` for as long as `cond_func` holds."""
    while cond_func(init_val):
        init_val = loop_func(init_val)
    return init_val


def _fori_loop(lower: Any, upper: Any, loop_func: Function, init_val: Any, unroll: bool = True) -> Any:
    """Apply `loop_func(index, value)` for each index of a range."""
    for index in range(int(lower), int(upper)):
        init_val = loop_func(index, init_val)
    return init_val


def _scan(loop_func: Function, init: Any, xs: Any, length: int | None = None, unroll: bool = True) -> Any:
    """The last state and the list of outputs of `loop_func(state, x)`."""
    outputs = []
    for x in [None] * (length or 0) if xs is None else xs:
        init, y = loop_func(init, x)
        outputs.append(y)
    return init, outputs


def _add_flags(fn: Any = None, **flags: Any) -> Any:
    """A decorator of hints for the compiler, which have no effect."""
    return (lambda function: function) if fn is None else fn


def _with_item(sequence: Any, index: Any, value: Any) -> Any:
    changed = dict(sequence) if isinstance(sequence, dict) else list(sequence)
    changed[index] = value
    return type(sequence)(changed)


def _of(function: Function) -> Function:
    return lambda *args: function(*args)


_PLAIN: dict[str, Function] = {
    "scalar_add": operator.add, "scalar_sub": operator.sub, "scalar_mul": operator.mul, "scalar_div": operator.truediv,
    "scalar_floordiv": operator.floordiv, "scalar_mod": operator.mod, "scalar_pow": operator.pow,
    "scalar_eq bool_eq string_eq tuple_equal list_equal": operator.eq, "scalar_ne": operator.ne,
    "scalar_gt": operator.gt, "scalar_ge": operator.ge, "scalar_lt": operator.lt, "scalar_le": operator.le,
    "scalar_uadd": operator.pos, "scalar_usub": operator.neg, "scalar_log": math.log, "bool_not": operator.not_,
    "bool_and": operator.and_, "bool_or": operator.or_, "is_": operator.is_, "is_not": operator.is_not,
    "tuple_len list_len": len, "tuple_getitem list_getitem dict_getitem": operator.getitem, "make_slice": slice,
    "shape_mul": math.prod, "string_concat": operator.add, "tuple_setitem list_setitem dict_setitem": _with_item,
}  # fmt: skip
define({names: _of(function) for names, function in _PLAIN.items()}, is_translated=False)
define({
    "Shape shape shape_": lambda input_x: input_x.shape,
    "DType dtype": lambda input_x: input_x.dtype,
    "Rank rank": lambda input_x: input_x.ndim,
    "Size size numel": lambda input_x: input_x.size,
    "is_tensor": lambda obj: isinstance(obj, Tensor),
    "is_floating_point": lambda input: input.dtype in mstype.float_type,
    "is_complex": lambda input: input._tensor.dtype.is_complex,
    "is_nonzero": lambda input: bool(input),
    "isconstant": lambda x: not isinstance(x, Tensor),
    "typeof": lambda x: mstype.get_py_obj_dtype(x),
    "ScalarCast scalar_cast": lambda input_x, input_y: as_core(input_x, input_y).item(),
    "TensorToTuple": lambda input: tuple(input.tolist()),
    "identity IdentityN": lambda x: x,
    "StopGradient": lambda value: detached(value),
    "make_range": lambda *bounds: tuple(range(*bounds)),
    "make_tuple": lambda *items: items,
    "make_list": lambda *items: list(items),
    "make_dict": lambda keys, values: dict(zip(keys, values)),
    "tuple_reversed": lambda items: items[::-1],
    "tail": lambda items: items[1:],
    "zip_operation": lambda *sequences: tuple(zip(*sequences)),
    "in_dict": lambda key, mapping: key in mapping,
    "not_in_dict": lambda key, mapping: key not in mapping,
    "switch": lambda condition, if_true, if_false: if_true if condition else if_false,
    "switch_layer": lambda index, layers: layers[int(index)],
    "add_flags": _add_flags,
    "InsertGradientOf": _insert_gradient_of,
    "HookBackward": _hook_backward,
    "Custom": _custom,
    "ScalarSummary TensorSummary HistogramSummary ImageSummary": _summary,
    "Assert": _assert,
    "CheckNumerics": _check_numerics,
    "WhileLoop": _while_loop,
    "ForiLoop": _fori_loop,
    "Scan": _scan,
}, is_translated=False)  # fmt: skip
