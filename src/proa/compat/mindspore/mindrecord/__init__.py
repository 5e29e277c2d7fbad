"""MindRecord files, in MindSpore's own format."""

from proa._lib.paths import provide as _provide
from proa._lib.unsupported import unsupported as _unsupported
from proa.compat.mindspore.mindrecord._converters import Cifar10ToMR, Cifar100ToMR, CsvToMR, ImageNetToMR, MnistToMR
from proa.compat.mindspore.mindrecord._reading import FileReader, MindPage
from proa.compat.mindspore.mindrecord._writing import FAILED, SUCCESS, FileWriter

TFRecordToMR = _unsupported("mindspore.mindrecord.TFRecordToMR", "it needs TensorFlow. Use TFRecordDataset(...).save.")

__all__ = [
    "FileWriter", "FileReader", "MindPage", "Cifar10ToMR", "Cifar100ToMR", "CsvToMR", "ImageNetToMR", "MnistToMR",
    "TFRecordToMR", "SUCCESS", "FAILED",
]  # fmt: skip

_provide(__name__, {"filewriter filereader mindpage": __name__})
