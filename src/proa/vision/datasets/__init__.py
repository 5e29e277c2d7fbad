"""Published image datasets, and folders of image files."""

from proa.vision.datasets._cifar import Cifar10, Cifar100
from proa.vision.datasets._folders import DatasetFolder, ImageFolder
from proa.vision.datasets._mnist import MNIST, FashionMNIST

__all__ = ["MNIST", "FashionMNIST", "Cifar10", "Cifar100", "DatasetFolder", "ImageFolder"]
