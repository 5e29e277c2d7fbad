"""The slot format: a line is a sample, and gives for each variable a count and then that many values."""

from __future__ import annotations

import itertools
import math
import subprocess
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._lib.files.errors import FormatError
from proa._lib.programs.ragged import LoD, Ragged
from proa._lib.programs.variable import Variable

Sample = list[list[Any]]


def lines_of(path: str, command: str) -> Iterator[tuple[str, bytes]]:
    """(place, line) of what the shell's `command` makes of a file. With "cat", of the file itself."""
    with open(path, "rb") as file:
        if command.strip() == "cat":
            yield from _numbered(path, file)
            return
        with subprocess.Popen(command, shell=True, stdin=file, stdout=subprocess.PIPE) as process:
            try:
                yield from _numbered(f"the output of {command!r} for {path}", process.stdout)
            except BaseException:
                process.kill()
                raise
    if process.returncode:
        raise RuntimeError(f"The pipe command {command!r} failed on {path} with the status {process.returncode}.")


def _numbered(source: str, file: Any) -> Iterator[tuple[str, bytes]]:
    for number, line in enumerate((line for piece in file for line in piece.splitlines()), 1):
        if line := line.removeprefix(b"\xef\xbb\xbf").strip():
            yield f"{source}, line {number}", line


def _width(variable: Variable) -> int:
    """How many values a sample has for a variable without sequences. It is negative if that is free."""
    return math.prod(variable._declared[0][1:])


def parsed(place: str, line: bytes, variables: Sequence[Variable]) -> Sample:
    words, at, sample = line.split(), 0, []
    for variable in variables:
        try:
            if at >= len(words):
                raise ValueError("the line ends before it")
            count = int(words[at])
            if not 0 < count < len(words) - at:
                raise ValueError(f"its count is {count}, and {len(words) - at - 1} values follow")
            if not variable.lod_level and 0 < _width(variable) != count:
                raise ValueError(f"it takes {_width(variable)} values, and has {count}")
            sample.append(list(map(float if variable.dtype.is_float else _feature, words[at + 1 : at + 1 + count])))
        except ValueError as error:
            raise FormatError(f"Cannot read the slot {variable.name!r} in {place}: {error}.") from None
        at += 1 + count
    return sample


def _feature(word: bytes) -> int:
    """Ids are hashes without a sign, which int64 holds by wrapping."""
    if not -(2**63) <= (number := int(word)) < 2**64:
        raise ValueError(f"{number} does not fit 64 bits")
    return number - 2**64 if number >= 2**63 else number


def feed_of(samples: Sequence[Sample], variables: Sequence[Variable]) -> dict[str, Tensor]:
    feed: dict[str, Tensor] = {}
    for variable, column in zip(variables, zip(*samples)):
        values = np.array(list(itertools.chain.from_iterable(column)), variable.dtype.numpy)
        if variable.lod_level:
            feed[variable.name] = Ragged(LoD.of_lengths([list(map(len, column))]), from_array(values[:, None]))
        elif len(set(map(len, column))) > 1:
            raise FormatError(f"The slot {variable.name!r} has no lod_level, but its samples differ in length.")
        else:
            feed[variable.name] = from_array(values.reshape(len(samples), *variable._declared[0][1:]))
    return feed
