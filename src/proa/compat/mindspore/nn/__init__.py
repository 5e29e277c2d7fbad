"""Cells: layers, losses, optimizers and training steps."""
# ruff: noqa: F403

import importlib as _importlib
from typing import Any as _Any

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.nn import _cell, _others, _schedules, layer, loss, optim, wrap
from proa.compat.mindspore.nn._cell import *
from proa.compat.mindspore.nn._others import *
from proa.compat.mindspore.nn._schedules import *
from proa.compat.mindspore.nn.layer import *
from proa.compat.mindspore.nn.loss import *
from proa.compat.mindspore.nn.optim import *
from proa.compat.mindspore.nn.wrap import *

__all__ = [name for module in (_cell, _others, _schedules, layer, loss, optim, wrap) for name in module.__all__]

_METRICS = "proa.compat.mindspore.train.metrics"

_provide(__name__, {
    "cell learning_rate_schedule dynamic_lr grad utils": __name__,
    "layer.activation layer.basic layer.container layer.conv layer.normalization layer.pooling layer.embedding "
    "layer.rnns layer.rnn_cells layer.lstm layer.transformer layer.padding layer.image layer.math layer.combined "
    "layer.dense layer.timedistributed layer.thor_layer": f"{__name__}.layer {__name__}.layer._conv "
    f"{__name__}.layer._normalization {__name__}.layer._recurrent {__name__}.layer._basic",
    "loss.loss": f"{__name__}.loss {__name__}.loss._base",
    "optim.optimizer optim.sgd optim.momentum optim.adam optim.lazyadam optim.adamax optim.lamb optim.lars "
    "optim.ada_grad optim.proximal_ada_grad optim.adadelta optim.rmsprop optim.ftrl optim.asgd optim.rprop "
    "optim.adafactor optim.thor": f"{__name__}.optim",
    "wrap.cell_wrapper wrap.loss_scale wrap.grad_reducer": f"{__name__}.wrap {__name__}.wrap._loss_scale "
    f"{__name__}.wrap._cells",
    "metrics metrics.metric metrics.accuracy metrics.topk metrics.loss": _METRICS,
})  # fmt: skip


def __getattr__(name: str) -> _Any:
    if name == "probability":  # Not every program should wait for it.
        return _importlib.import_module(f"{__name__}.{name}")
    # The metrics were here before they moved to `train`, which imports this package.
    if not name.startswith("_") and name in (metrics := _importlib.import_module(_METRICS)).__all__:
        return getattr(metrics, name)
    raise AttributeError(f"module 'mindspore.nn' has no attribute {name!r}", name=name)
