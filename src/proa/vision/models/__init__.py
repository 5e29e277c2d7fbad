"""Image classifiers, with the `state_dict` keys and shapes of Paddle's.

With `num_classes` of 0 or less a model returns its features, which `with_pool=False` leaves unpooled.
"""
# ruff: noqa: F403

from proa.vision.models import _lenet, _mobilenet, resnet, vgg
from proa.vision.models._lenet import *
from proa.vision.models._mobilenet import *
from proa.vision.models.resnet import *
from proa.vision.models.vgg import *

__all__ = [*_lenet.__all__, *resnet.__all__, *vgg.__all__, *_mobilenet.__all__]
