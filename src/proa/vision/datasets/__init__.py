"""Published image datasets, and folders of image files."""

from proa._lib.paths import provide
from proa.vision.datasets._archived import VOC2012, Flowers
from proa.vision.datasets._cifar import Cifar10, Cifar100
from proa.vision.datasets._folders import DatasetFolder, ImageFolder
from proa.vision.datasets._mnist import MNIST, FashionMNIST

__all__ = ["MNIST", "FashionMNIST", "Cifar10", "Cifar100", "Flowers", "VOC2012", "DatasetFolder", "ImageFolder"]

provide(__name__, {"cifar flowers folder mnist voc2012": __name__})
