"""Optimizers, and in `lr` the schedules for their learning rates."""

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported
from proa.optimizer import lr
from proa.optimizer._adam import Adam, Adamax, AdamW, Lamb, NAdam, RAdam
from proa.optimizer._adaptive import Adadelta, Adagrad, RMSProp, Rprop
from proa.optimizer._lbfgs import LBFGS
from proa.optimizer._optimizer import Optimizer
from proa.optimizer._sgd import ASGD, SGD, Momentum

__all__ = [
    "Optimizer", "SGD", "Momentum", "ASGD", "Adagrad", "Adadelta", "RMSProp", "Rprop",
    "Adam", "AdamW", "Adamax", "NAdam", "RAdam", "Lamb", "LBFGS", "lr",
]  # fmt: skip

FusionStorageHelper, _share_tensor_ipc_meta = (
    unsupported(f"paddle.optimizer.fusion_utils.{name}", "it shares a GPU's memory between processes.")
    for name in ("FusionStorageHelper", "_share_tensor_ipc_meta")
)

provide(__name__, {" ".join(name.lower() for name in __all__ if name != "lr"): __name__, "fusion_utils": __name__})
