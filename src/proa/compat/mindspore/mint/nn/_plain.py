"""Layers without parameters. Each keeps the arguments of a function that follow its inputs."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from proa.compat.mindspore.mint.nn import functional as F
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.ops._table import bound_settings

_OF_ONE = """
AdaptiveAvgPool1d AdaptiveAvgPool2d AdaptiveAvgPool3d AdaptiveMaxPool1d AdaptiveMaxPool2d AvgPool1d AvgPool2d AvgPool3d
Dropout Dropout2d ELU Fold GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish
PixelShuffle ReLU ReLU6 SELU SiLU Sigmoid Softmax Softplus Softshrink Tanh Threshold Unfold Upsample
"""
_FUNCTIONS: Any = {name.replace("_", ""): function for name, function in vars(F).items() if name in F.__all__}
_OF_TWO = {
    "BCELoss": "binarycrossentropy", "BCEWithLogitsLoss": "binarycrossentropywithlogits", "KLDivLoss": "kldiv",
    "CrossEntropyLoss": "crossentropy", "NLLLoss": "nllloss", "L1Loss": "l1loss", "MSELoss": "mseloss",
    "SmoothL1Loss": "smoothl1loss", "SoftMarginLoss": "softmarginloss",
}  # fmt: skip


def _layer(name: str, function: Any, inputs: int = 1) -> type[Cell]:
    own = list(inspect.signature(function).parameters.values())[inputs:]
    settings = inspect.Signature([each for each in own if each.name != "training"])
    follows_mode = len(own) > len(settings.parameters)

    def initialize(self: Cell, *args: Any, **kwargs: Any) -> None:
        Cell.__init__(self)
        vars(self).update(bound_settings(name, settings, args, kwargs))

    def construct(self: Cell, *given: Any) -> Any:
        named = {key: getattr(self, key) for key in (*settings.parameters, *["training"] * follows_mode)}
        return function(*given, **named)

    members = {"__init__": initialize, "construct": construct, "__signature__": settings, "__module__": __name__}
    return type(name, (Cell,), members | {"__doc__": f"The layer {name}."})


def _padding(mode: str, rank: int, x: Any, padding: Any, value: Any = None) -> Any:
    return _FUNCTIONS["pad"](x, (padding,) * 2 * rank if isinstance(padding, int) else padding, mode, value)


_LAYERS = {name: _layer(name, _FUNCTIONS[name.lower()]) for name in _OF_ONE.split()}
_LAYERS |= {name: _layer(name, _FUNCTIONS[function], 2) for name, function in _OF_TWO.items()}
_LAYERS |= {
    f"{kind}Pad{rank}d": _layer(f"{kind}Pad{rank}d", functools.partial(_padding, mode, rank))
    for kind, mode in {
        "Constant": "constant",
        "Zero": "constant",
        "Reflection": "reflect",
        "Replication": "replicate",
    }.items()
    for rank in (1, 2, 3)
}
_LAYERS["Flatten"] = _layer("Flatten", lambda x, start_dim=1, end_dim=-1: _FUNCTIONS["flatten"](x, start_dim, end_dim))
_LAYERS["GLU"] = _layer("GLU", lambda x, dim=-1: _FUNCTIONS["glu"](x, dim))
_LAYERS["MaxPool2d"] = _layer(
    "MaxPool2d",
    lambda x, kernel_size=1, stride=None, padding=0, dilation=1, return_indices=False, ceil_mode=False: _FUNCTIONS[
        "maxpool2d"
    ](x, kernel_size, stride, padding, dilation, ceil_mode, return_indices),
)
globals().update(_LAYERS)
__all__ = [*_LAYERS, "Identity", "Cell"]


class Identity(Cell):
    """Gives its input. It takes the arguments of any layer that it stands in for."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def construct(self, input: Any) -> Any:
        return input
