"""The tables of byte offsets through which products address their operands."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from proa._engine.backends.cpu.commands import Command, Launch, Repeat, Storage, View
from proa._engine.backends.cpu.kernels.tables import repeat_offsets
from proa._engine.ir.dtypes import int64
from proa._engine.ir.spec import Shape
from proa._engine.ir.symbols import alike, is_several, varies

Runs = tuple[tuple[int, int], ...]


def merged(shape: Shape, strides: Shape) -> Runs:
    """(size, stride) of each evenly spaced stretch."""
    runs: list[tuple[int, int]] = []
    for size, stride in zip(shape, strides):
        if not is_several(size):
            continue
        if runs and alike(runs[-1][1], size * stride):
            runs[-1] = (runs[-1][0] * size, stride)
        else:
            runs.append((size, stride))
    return tuple(runs)


def build_offsets(runs: Runs, itemsize: int) -> np.ndarray:
    tables = [np.arange(size, dtype=np.int64) * (stride * itemsize) for size, stride in runs or [(1, 0)]]
    return functools.reduce(np.add.outer, tables).ravel()


small_offsets = functools.lru_cache(256)(build_offsets)


class Tables:
    """Those of one plan. If one depends on sizes, the plan begins by making it."""

    def __init__(self) -> None:
        self._made: dict[Any, View] = {}
        self.storages: dict[Storage, Storage] = {}  # each with itself, as a copied launch shares them
        self._launches: list[Command] = []

    def of_runs(self, *columns: tuple[Runs, int]) -> np.ndarray | View:
        """For each (runs, itemsize), a column with the byte offset of each element, in row-major order."""
        count = math.prod([size for size, _ in columns[0][0]])
        if not varies(*[number for runs, _ in columns for run in runs for number in run]):
            tables = [(small_offsets if count <= 4096 else build_offsets)(*column) for column in columns]
            return tables[0] if len(tables) == 1 else np.array(tables).T.copy()
        if columns not in self._made:
            table = self._made[columns] = View(Storage(8 * count * len(columns)), int64, (count * len(columns),), (1,))
            self.storages[table.storage] = table.storage
            for index, (runs, itemsize) in enumerate(columns):
                filled = 1
                for depth, (size, stride) in enumerate(reversed(runs)):
                    arguments = {"out": table._replace(offset=index), "step": len(columns), "begins": int(not depth)}
                    arguments |= {"filled": filled, "size": size, "stride": stride * itemsize}
                    self._launches.append(Launch(repeat_offsets(), 1, 1, arguments, name="offsets"))
                    filled *= size
        return self._made[columns]

    def of(self, axes: slice, *views: View) -> np.ndarray | View:
        """`of_runs` for some axes of each view."""
        return self.of_runs(*[(merged(v.shape[axes], v.strides[axes]), v.dtype.itemsize) for v in views])

    def around(self, commands: list[Command]) -> list[Command]:
        for command in commands:
            if isinstance(command, Repeat):
                command.outer += self._made.values()
        return self._launches + commands


def is_consecutive(view: View, axes: slice, lanes: int) -> bool:
    """Whether these axes are consecutive in memory within each group of `lanes`."""
    runs = merged(view.shape[axes], view.strides[axes])
    return bool(runs) and alike(runs[-1][1], 1) and (len(runs) == 1 or alike(runs[-1][0] % lanes, 0))
