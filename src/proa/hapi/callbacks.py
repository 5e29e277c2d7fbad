"""Objects that `Model.fit`, `evaluate` and `predict` tell about their progress."""

from proa.hapi._callback import Callback
from proa.hapi._control import EarlyStopping, LRScheduler, ModelCheckpoint, ReduceLROnPlateau
from proa.hapi._progress import ProgBarLogger
from proa.hapi._tensorboard import TensorBoard

VisualDL = TensorBoard

__all__ = [
    "Callback", "ProgBarLogger", "LRScheduler", "EarlyStopping", "ReduceLROnPlateau", "ModelCheckpoint",
    "TensorBoard", "VisualDL",
]  # fmt: skip
