"""Paddle's internal operators, which take their inputs and then their attributes, all by position.

Most are those of the table that runs model files.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa import tensor as functions
from proa._engine.core import views
from proa._engine.core.checks import check_float
from proa._engine.core.primitive import composite_many
from proa._engine.core.primitives.elementwise import astype, commit, widened
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, spec_of, wrap
from proa._engine.ir.errors import ShapeError
from proa._lib.arguments import named
from proa._lib.interchange import table
from proa._lib.ops.suppression import multiclass_nms3
from proa._lib.optimization.rules import averaged_step
from proa.nn import functional

# Operators of files that a program cannot call, or that give it more results than the table computes.
_ONLY_IN_FILES = """
    create_array array_write_ array_read slice_array_dense array_pop array_length array_to_tensor select_input assert
    assign_value memcpy quantize_linear dequantize_linear fake_quantize_dequantize_moving_average_abs_max
    fake_quantize_dequantize_abs_max fake_channel_wise_quantize_dequantize_abs_max einsum batch_norm
""".split()  # noqa: SIM905
# Where the order differs from the table's. A digit is an input.
_TRANSPOSED = "0 1 strides paddings output_padding 2 padding_algorithm groups dilations data_format"
_ORDERS = {
    **dict.fromkeys(
        ("depthwise_conv2d", "conv3d"), "0 1 strides paddings padding_algorithm groups dilations data_format"
    ),
    **dict.fromkeys(("conv2d_transpose", "depthwise_conv2d_transpose"), _TRANSPOSED),
    "conv3d_transpose": _TRANSPOSED.replace("2", "output_size"),
    "uniform": "0 dtype 1 2 seed place",
    "randint": "low high 0 dtype place",
    "split_with_num": "0 num 1",
    "pad": "0 paddings 1",
    "slice": "0 axes 1 2 infer_flags decrease_axis",
    "strided_slice": "0 axes 1 2 3",
}


def _from_table(kind: str, rule: table.Rule) -> Callable[..., Any]:
    inputs = list(map(str, range(len(rule.inputs))))
    order = _ORDERS[kind].split() if kind in _ORDERS else [*inputs, *rule.attrs]

    def call(*args: Any) -> Any:
        given = dict(zip(order, args))
        if len(args) > len(order) or not given.keys() >= set(inputs):
            raise TypeError(f"_C_ops.{kind} takes {len(order)} arguments, got {len(args)}.")
        results = table.computed(kind, [given[place] for place in inputs], given)
        return results[0] if len(results) == 1 else tuple(results)

    return named(kind, f"The operator `{kind}`.", call)


def _in_place(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return named(name, "The same, in place.", lambda x, *args: views.update(name, x, function(views.alias(x), *args)))


_OPERATORS = {kind: _from_table(kind, rule) for kind, rule in table.rules().items() if kind not in _ONLY_IN_FILES}
_OPERATORS |= {
    f"{kind}_": _in_place(f"{kind}_", own)
    for kind, own in _OPERATORS.items()
    if hasattr(functions, f"{kind}_") or kind == "relu"
}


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


def _cross_entropy_with_softmax(
    input: Tensor, label: Tensor, soft_label: bool, use_softmax: bool, stable: bool, ignore_index: int, axis: int
) -> tuple[Tensor, Tensor]:
    loss = functional.cross_entropy(input, label, None, ignore_index, "none", soft_label, axis, use_softmax)
    return functional.softmax(
        input, axis
    ) if use_softmax else input, loss if loss.ndim == input.ndim else loss.unsqueeze(axis)


def _sigmoid_cross_entropy(x: Tensor, label: Tensor, pos_weight: Any, normalize: bool, ignore_index: int) -> Tensor:
    counts = (label != ignore_index).astype(x.dtype)
    loss = counts * functional.binary_cross_entropy_with_logits(x, label, reduction="none", pos_weight=pos_weight)
    return loss / counts.sum().clip(1e-5) if normalize else loss


_OPERATORS |= {
    "huber_loss": lambda x, y, delta: functional.smooth_l1_loss(x, y, "none", delta),
    "bce_loss": lambda x, y: functional.binary_cross_entropy(x, y, reduction="none"),
    "kldiv_loss": functional.kl_div,
    "log_loss": functional.log_loss,
    "label_smooth": functional.label_smooth,
    "cross_entropy_with_softmax": _cross_entropy_with_softmax,
    "sigmoid_cross_entropy_with_logits": _sigmoid_cross_entropy,
    "squared_l2_norm": lambda x: x.square().sum().reshape([1]),
    "l1_norm": lambda x: x.abs().sum(),
    "mean_all": lambda x: x.mean(),
    "clip_by_norm": lambda x, max_norm: x * (max_norm / x.square().sum().sqrt().clip(max_norm)),
    "asgd_": asgd_,
    "argsort": argsort,
    "multiclass_nms3": multiclass_nms3,
}
__all__ = list(_OPERATORS)


def __getattr__(name: str) -> Any:
    """The operators stay out of this module's own names, among which are `slice` and `max`."""
    if name not in _OPERATORS:
        raise AttributeError(f"paddle._C_ops has no operator {name!r} in proa. Call the public function.", name=name)
    return _OPERATORS[name]
