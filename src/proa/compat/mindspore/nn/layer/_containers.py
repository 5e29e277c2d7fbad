"""Cells that hold others by position or by key."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from proa.compat.mindspore.nn._cell import Cell

__all__ = ["SequentialCell", "CellList", "CellDict"]


class _Container(Cell):
    def _prefix(self) -> str:
        """What the names of the parameters that are here already begin with."""
        for path, parameter in self.parameters_and_names():
            return parameter.name.removesuffix(path) if parameter.name.endswith(path) else ""
        return ""

    def _put(self, key: str, cell: Any, prefix: str) -> None:
        if not isinstance(cell, Cell):
            raise TypeError(f"{self.cls_name}: expected a Cell, got {type(cell).__name__}.")
        if self._auto_prefix:
            cell.update_parameters_name(f"{prefix}{key}.")
        self._cells[key] = cell

    def __len__(self) -> int:
        return len(self._cells)


class _Sequence(_Container):
    def _guessed_prefix(self) -> str:
        """The prefix that the original gives to a cell added later. It may be odd, but checkpoints hold those names.

        It ends at the first place where the names of two children both show their keys, or else at the last place
        where the first child's does.
        """
        firsts = ((key, next(cell.get_parameters(), None)) for key, cell in self._cells.items())
        named = list(itertools.islice(((key, each.name.split(".")) for key, each in firsts if each is not None), 2))
        if not named:
            return ""
        (key, parts), *second = named
        places = [at for at, part in enumerate(parts) if part == key]
        shared = [at for at in places for other, words in second if words[at : at + 1] == [other]]
        return "".join(f"{part}." for part in parts[: (shared or places[-1:] or [0])[0]])

    def __bool__(self) -> bool:
        return bool(self._cells)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells.values())

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return list(self._cells.values())[index]
        part = (SequentialCell if isinstance(self, SequentialCell) else CellList)()
        part._cells.update(list(self._cells.items())[index])
        return part

    def __setitem__(self, index: int, cell: Cell) -> None:
        self._put(list(self._cells)[index], cell, self._guessed_prefix())

    def _renumber(self, cells: list[Cell]) -> None:
        prefix = self._prefix()
        self._cells = {}  # type: ignore[assignment]
        for index, cell in enumerate(cells):
            self._put(str(index), cell, prefix)

    def __delitem__(self, index: Any) -> None:
        cells = list(self)
        del cells[index]
        self._renumber(cells)

    def insert(self, index: int, cell: Cell) -> None:
        """Add `cell` before the position `index`."""
        self._renumber([*list(self)[:index], cell, *list(self)[index:]])

    def append(self, cell: Cell) -> Self:
        """Add `cell` at the end."""
        return self.extend([cell])

    def extend(self, cells: Iterable[Cell]) -> Self:
        """Add `cells` at the end."""
        prefix = self._guessed_prefix()
        for cell in list(cells):
            number = len(self)
            while str(number) in self._cells:
                number += 1
            self._put(str(number), cell, prefix)
        return self

    def __iadd__(self, cells: Iterable[Cell]) -> Self:
        return self.extend(cells)


class SequentialCell(_Sequence):
    """Applies cells in turn. They come as arguments, as a list, or as an ordered dict of names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        cells = args[0] if len(args) == 1 and isinstance(args[0], list | tuple | Mapping) else args
        for key, cell in cells.items() if isinstance(cells, Mapping) else enumerate(cells):
            self._put(str(key), cell, "")

    @property
    def cell_list(self) -> list[Cell]:
        """The cells, in order."""
        return list(self)

    def construct(self, input_data: Any) -> Any:
        for cell in self._cells.values():
            input_data = cell.construct(input_data) if cell._is_plain else cell(input_data)
        return input_data


class CellList(_Sequence):
    """A list of cells."""

    def __init__(self, cells: Iterable[Cell] = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.extend(cells)


class CellDict(_Container):
    """A dict of cells."""

    def __init__(self, cells: Any = (), auto_prefix: bool = True) -> None:
        super().__init__(auto_prefix)
        self.update(cells)

    def __getitem__(self, key: str) -> Any:
        return self._cells[key]

    def __setitem__(self, key: str, cell: Cell) -> None:
        if not isinstance(key, str) or not key or "." in key or hasattr(type(self), key):
            raise KeyError(f"CellDict: a key must be a string without dots that names no method, got {key!r}.")
        self._put(key, cell, self._prefix())

    def __delitem__(self, key: str) -> None:
        del self._cells[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def keys(self) -> Any:
        """The names."""
        return self._cells.keys()

    def values(self) -> Any:
        """The cells."""
        return self._cells.values()

    def items(self) -> Any:
        """The names with their cells."""
        return self._cells.items()

    def pop(self, key: str) -> Cell:
        """Remove a cell and return it."""
        return self._cells.pop(key)

    def clear(self) -> None:
        """Remove all cells."""
        self._cells = {}  # type: ignore[assignment]

    def update(self, cells: Any) -> None:
        """Add the cells of a dict, or of pairs."""
        for key, cell in dict(cells).items():
            self[key] = cell
