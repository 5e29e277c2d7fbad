"""The operators that the original's cells keep as attributes, and that users' subclasses call or replace."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from proa.compat.mindspore import ops

_NAMED_ALIKE = "CELU ELU ReLU ReLU6 SeLU Tanh Sigmoid Softsign PReLU HSwish HSigmoid SoftShrink HShrink Roll"
# By layer, the operators that decide the result of the original's `construct`, and that proa's has no way to call.
_BEYOND_REACH = {
    "Dropout": "dropout", "Dropout2d": "dropout2d", "Dropout3d": "dropout3d", "Linear": "dense", "OneHot": "onehot",
    "BiDense": "matmul bias_add", "_MaxPool": "max_pool", "_AvgPool": "avg_pool", "Unfold": "extract_image_patches",
    "AdaptiveAvgPool2d": "adaptive_avgpool2d", "AdaptiveAvgPool3d": "adaptive_avg_pool3d",
    "AdaptiveMaxPool3d": "adaptive_max_pool3d", "_Transposed": "conv2d_transpose conv3d_transpose bias_add",
    "_InstanceNorm": "instance_bn", "Embedding": "one_hot array_mul", "EmbeddingLookup": "embeddinglookup gatherv2",
    "Softmax": "softmax", "Softmax2d": "softmax", "LogSoftmax": "log_softmax", "FastGelu": "fast_gelu",
    "LossBase": "reduce_mean reduce_sum", "SmoothL1Loss": "smooth_l1_loss", "MultiMarginLoss": "multi_margin_loss",
    "SoftmaxCrossEntropyWithLogits": "softmax_cross_entropy sparse_softmax_cross_entropy one_hot",
    "MultilabelMarginLoss": "multilabel_margin_loss", "ClipByNorm": "clip_by_norm",
    **{name: name.lower() for name in _NAMED_ALIKE.split()},
}  # fmt: skip


class Held:
    """An attribute that holds `ops.<name>`, made from the cell's `settings` when it is first read."""

    def __init__(self, name: str, settings: Callable[[Any], Mapping[str, Any]], fixed: Mapping[str, Any]) -> None:
        self._make = lambda cell: getattr(ops, name)(**settings(cell), **fixed)

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, cell: Any, owner: Any = None) -> Any:
        if cell is None:
            return self
        made = self._make(cell)
        vars(cell).update({self._name: made}, _holds_operators=True)
        return made

    def differs(self, cell: Any, given: Any) -> bool:
        """Whether `given` is another operator than this of `cell`, or has other settings."""
        made = self._make(cell)
        return type(given) is not type(made) or given._settings != made._settings


def operator(name: str, settings: Callable[[Any], Mapping[str, Any]] = lambda cell: {}, **fixed: Any) -> Any:
    """A `Held` attribute."""
    return Held(name, settings, fixed)


def is_beyond_reach(cell: Any, name: str, given: Any) -> bool:
    """Whether the operator `given`, under `name`, would change the original's layer, but cannot change `cell`."""
    kinds = [kind.__name__ for kind in type(cell).__mro__ if kind.__module__.startswith(__package__)]
    if not any(name in _BEYOND_REACH.get(kind, "").split() for kind in kinds):
        return False
    held = getattr(type(cell), name, None)
    return not isinstance(held, Held) or held.differs(cell, given)


def has_replacement(cell: Any) -> bool:
    """Whether the program has replaced or changed an operator of a layer, so that its fused form will not do."""
    for name in cell._replaceable:
        held = getattr(type(cell), name)
        if not isinstance(held, Held) or (name in vars(cell) and held.differs(cell, vars(cell)[name])):
            return True
    return False
