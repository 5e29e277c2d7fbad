"""Image datasets, transforms and models. As in Paddle, their names are also found directly here."""
# ruff: noqa: F403

from proa._lib.data.images import get_image_backend, image_load, set_image_backend
from proa._lib.paths import provide
from proa.vision import datasets, models, ops, transforms
from proa.vision.datasets import *
from proa.vision.models import *
from proa.vision.transforms import *

__all__ = ["datasets", "models", "ops", "transforms", "get_image_backend", "set_image_backend", "image_load"]

provide(__name__, {"image": "proa._lib.data.images"})
