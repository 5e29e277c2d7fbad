"""The inputs of a program."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._lib.programs.variable import Variable
from proa.compat.fluid import _inputs
from proa.compat.fluid.reader import PyReader
from proa.utils import unique_name

__all__ = ["data", "py_reader", "create_py_reader_by_data", "read_file", "double_buffer"]


def data(
    name: str, shape: Sequence[int | None], append_batch_size: bool = True, dtype: Any = "float32", lod_level: int = 0,
    type: Any = None, stop_gradient: bool = True,
) -> Variable:  # fmt: skip
    """An input, with a first axis for the batch unless a size of `shape` already varies. Its shape is not checked."""
    sizes = [-1 if size is None or size < 0 else size for size in shape]
    variable = _inputs.data(name, [-1, *sizes] if append_batch_size and -1 not in sizes else sizes, dtype, lod_level)
    variable.stop_gradient, variable._checks_shape = stop_gradient, False
    return variable


def create_py_reader_by_data(
    capacity: int, feed_list: Sequence[Variable], name: str | None = None, use_double_buffer: bool = True
) -> PyReader:
    """A reader that, once started, feeds these inputs at each run."""
    return PyReader(feed_list, capacity, use_double_buffer, iterable=False)


def py_reader(
    capacity: int, shapes: Sequence[Any], dtypes: Sequence[Any], lod_levels: Sequence[int] | None = None,
    name: str | None = None, use_double_buffer: bool = True,
) -> PyReader:  # fmt: skip
    """A reader that, once started, feeds new inputs at each run. `read_file` gives those."""
    described = zip(shapes, dtypes, lod_levels or [0] * len(shapes), strict=True)
    inputs = [data(unique_name.generate("read_file"), shape, False, kind, level) for shape, kind, level in described]
    return create_py_reader_by_data(capacity, inputs)


def read_file(reader: PyReader) -> Any:
    """The inputs that `reader` feeds, or the only one."""
    return reader._variables[0] if len(reader._variables) == 1 else list(reader._variables)


def double_buffer(reader: PyReader, place: Any = None, name: str | None = None) -> PyReader:
    """`reader` itself."""
    return reader
