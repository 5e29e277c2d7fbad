"""Objects that `Model` tells of each step and epoch."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.train.callback import _base, _checkpoints, _monitors, _steering
from proa.compat.mindspore.train.callback._base import *
from proa.compat.mindspore.train.callback._base import _CallbackManager as _CallbackManager
from proa.compat.mindspore.train.callback._base import _handle_loss as _handle_loss
from proa.compat.mindspore.train.callback._base import _InternalCallbackParam as _InternalCallbackParam
from proa.compat.mindspore.train.callback._base import _set_cur_net as _set_cur_net
from proa.compat.mindspore.train.callback._checkpoints import *
from proa.compat.mindspore.train.callback._monitors import *
from proa.compat.mindspore.train.callback._steering import *

__all__ = [name for module in (_base, _monitors, _checkpoints, _steering) for name in module.__all__]

_provide(__name__, {"_callback _checkpoint _loss_monitor _time_monitor": __name__})
