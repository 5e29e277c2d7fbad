"""Image classifiers, with the `state_dict` keys and shapes of Paddle's.

With `num_classes` of 0 or less a model returns its features, which `with_pool=False` leaves unpooled.
"""
# ruff: noqa: F403

from proa._lib.paths import provide
from proa.vision.models import _alexnet, _densenet, _inception, _lenet, _mobilenet, _shufflenet, resnet, vgg
from proa.vision.models._alexnet import *
from proa.vision.models._densenet import *
from proa.vision.models._inception import *
from proa.vision.models._lenet import *
from proa.vision.models._mobilenet import *
from proa.vision.models._shufflenet import *
from proa.vision.models.resnet import *
from proa.vision.models.vgg import *

__all__ = [
    *_lenet.__all__, *resnet.__all__, *vgg.__all__, *_mobilenet.__all__, *_alexnet.__all__, *_densenet.__all__,
    *_inception.__all__, *_shufflenet.__all__,
]  # fmt: skip

provide(__name__, {
    "alexnet densenet googlenet inceptionv3 lenet shufflenetv2 squeezenet": __name__,
    "mobilenetv1 mobilenetv2 mobilenetv3": f"{__name__} proa.vision.ops",
})  # fmt: skip
