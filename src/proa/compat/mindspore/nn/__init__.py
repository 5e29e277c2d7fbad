"""Cells: layers, losses, optimizers and training steps."""
# ruff: noqa: F403

import typing as _typing

from proa._paths import provide as _provide
from proa.compat.mindspore.nn import _cell, _schedules, layer, loss, optim, wrap
from proa.compat.mindspore.nn._cell import *
from proa.compat.mindspore.nn._schedules import *
from proa.compat.mindspore.nn.layer import *
from proa.compat.mindspore.nn.loss import *
from proa.compat.mindspore.nn.optim import *
from proa.compat.mindspore.nn.wrap import *

__all__ = [name for module in (_cell, _schedules, layer, loss, optim, wrap) for name in module.__all__]

_provide(__name__, {
    "cell learning_rate_schedule dynamic_lr": __name__,
    "layer.activation layer.basic layer.container layer.conv layer.normalization layer.pooling": f"{__name__}.layer",
    "loss.loss": f"{__name__}.loss {__name__}.loss._base",
    "optim.optimizer optim.sgd optim.momentum optim.adam optim.lazyadam optim.adamax optim.lamb optim.lars "
    "optim.ada_grad optim.proximal_ada_grad optim.adadelta optim.rmsprop optim.ftrl optim.asgd optim.rprop":
        f"{__name__}.optim",
    "wrap.cell_wrapper wrap.loss_scale": f"{__name__}.wrap {__name__}.wrap._loss_scale",
})  # fmt: skip

if _typing.TYPE_CHECKING:  # Tables make most names, which the type checker cannot follow.

    def __getattr__(name: str) -> _typing.Any: ...
