"""Training loops and what they use."""
# ruff: noqa: F403

from proa._paths import provide as _provide
from proa.compat.mindspore import _loss_scale_managers
from proa.compat.mindspore._loss_scale_managers import *

__all__ = [*_loss_scale_managers.__all__]

_provide(__name__, {"loss_scale_manager": _loss_scale_managers.__name__, "amp": "proa.compat.mindspore.amp"})
