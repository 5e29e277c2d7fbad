"""Training loops and what they use."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa._lib.unsupported import unsupported as _unsupported
from proa.compat.mindspore import _loss_scale_managers
from proa.compat.mindspore._loss_scale_managers import *
from proa.compat.mindspore._mindir.running import load
from proa.compat.mindspore.train import _thor, callback, dataset_helper, metrics, model, serialization, summary
from proa.compat.mindspore.train._thor import *
from proa.compat.mindspore.train.callback import *
from proa.compat.mindspore.train.dataset_helper import *
from proa.compat.mindspore.train.metrics import *
from proa.compat.mindspore.train.model import *
from proa.compat.mindspore.train.serialization import *
from proa.compat.mindspore.train.serialization import export as export
from proa.compat.mindspore.train.summary import *

_MODULES = (_loss_scale_managers, _thor, callback, dataset_helper, metrics, model, serialization, summary)
__all__ = ["load", *(name for module in _MODULES for name in module.__all__)]

_ABSENT = {
    "load_distributed_checkpoint build_searched_strategy merge_sliced_parameter": "models are not split over ranks.",
    "OcclusionSensitivity SummaryLandscape": "it is not built.",
    "BackupAndRestore OnRequestExit": "give Model.train checkpoint=PATH, which saves on a signal and resumes exactly.",
}
_absent = {name: _unsupported(f"mindspore.{name}", why) for names, why in _ABSENT.items() for name in names.split()}
globals().update(_absent)
vars(serialization).update(_absent, load=load)

_provide(__name__, {
    "loss_scale_manager": _loss_scale_managers.__name__, "amp": "proa.compat.mindspore.amp",
    "train_thor train_thor.convert_utils": __name__,
})  # fmt: skip
