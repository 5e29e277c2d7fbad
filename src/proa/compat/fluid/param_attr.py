"""How parameters are made and trained."""

from __future__ import annotations

from typing import Any

from proa._lib import parameters

__all__ = ["ParamAttr", "WeightNormParamAttr"]


class ParamAttr(parameters.ParamAttr):
    """`learning_rate` scales the optimizer's, and `regularizer` replaces its own. `gradient_clip` is that of 1.7."""

    def __init__(
        self, name: str | None = None, initializer: Any = None, learning_rate: float = 1.0, regularizer: Any = None,
        trainable: bool = True, do_model_average: bool = True, *, gradient_clip: Any = None, need_clip: bool = True,
    ) -> None:  # fmt: skip
        super().__init__(name, initializer, learning_rate, regularizer, trainable, do_model_average, need_clip)
        self.gradient_clip = gradient_clip


class WeightNormParamAttr(ParamAttr):
    """Trains a weight as a length `<name>_g` times the direction of `<name>_v`, one for each index of `dim`."""

    def __init__(
        self, dim: int | None = None, name: str | None = None, initializer: Any = None, learning_rate: float = 1.0,
        regularizer: Any = None, trainable: bool = True, do_model_average: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(name, initializer, learning_rate, regularizer, trainable, do_model_average)
        self.dim = dim
