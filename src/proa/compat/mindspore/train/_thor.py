"""The conversions that programs make for the optimizer `thor`."""

from __future__ import annotations

from typing import Any

from proa.compat.mindspore import nn
from proa.compat.mindspore.nn.layer._thor import watch_layers
from proa.compat.mindspore.nn.optim._thor import ThorGpu
from proa.compat.mindspore.train.model import Model

__all__ = ["ConvertNetUtils", "ConvertModelUtils"]


class ConvertNetUtils:
    """Converts networks, as `thor` does by itself."""

    def convert_to_thor_net(self, net: nn.Cell) -> None:
        """Turn the `Dense`, `Conv2d` and `Embedding` layers that train into those for `thor`, in place."""
        watch_layers(net)


class ConvertModelUtils:
    """Scripts pass every model through this, whichever optimizer it has."""

    @staticmethod
    def convert_to_thor_model(
        model: Model, network: Any, loss_fn: Any = None, optimizer: Any = None, metrics: Any = None,
        amp_level: str = "O0", loss_scale_manager: Any = None, keep_batchnorm_fp32: bool = False,
    ) -> Model:  # fmt: skip
        """A new model of the other arguments if `optimizer` is from `thor`, and otherwise `model`."""
        if not isinstance(optimizer, ThorGpu):
            return model
        if isinstance(network, nn.TrainOneStepCell):
            return Model(network)
        settings = {"loss_scale_manager": loss_scale_manager, "keep_batchnorm_fp32": keep_batchnorm_fp32}
        return Model(network, loss_fn, optimizer, metrics, amp_level=amp_level, **settings)
