"""Several processes that train together."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.communication import management
from proa.compat.mindspore.communication.management import *

__all__ = [*management.__all__]

management._describe_job()

_provide(__name__, {"_comm_helper": management.__name__})
