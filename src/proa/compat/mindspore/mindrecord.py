"""MindRecord files, which proa neither reads nor writes."""

from proa._lib.unsupported import unsupported

__all__: list[str] = []

SUCCESS, FAILED = 0, 1
_NAMES = "FileWriter FileReader MindPage Cifar10ToMR Cifar100ToMR CsvToMR ImageNetToMR MnistToMR TFRecordToMR"
_REASON = "proa does not read or write MindRecord files. Read the original data with GeneratorDataset."
globals().update({name: unsupported(f"mindspore.mindrecord.{name}", _REASON) for name in _NAMES.split()})
