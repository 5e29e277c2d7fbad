"""Learning-rate schedules. Pass one as an optimizer's `learning_rate`, and call its `step` yourself."""

from proa.optimizer.lr._scheduler import LRScheduler

__all__ = ["LRScheduler"]
