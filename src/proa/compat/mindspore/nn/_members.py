"""How a cell holds and names its parameters and children."""

from __future__ import annotations

import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Self

from proa.compat.mindspore._parameter import UNNAMED, Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor

_set = object.__setattr__


class _Table(OrderedDict[str, Any]):
    """Members by name. They are attributes too, for speed, and programs write to the table directly."""

    changes = 0  # to any table
    owner: Callable[[], Any] = staticmethod(lambda: None)

    def __setitem__(self, name: str, member: Any) -> None:
        super().__setitem__(name, member)
        _Table.changes += 1
        if (cell := self.owner()) is not None:
            vars(cell)[name] = member

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        _Table.changes += 1
        if (cell := self.owner()) is not None:
            vars(cell).pop(name, None)

    # The base's own methods go round `__delitem__`.
    def pop(self, name: str, *default: Any) -> Any:
        if name not in self:
            return super().pop(name, *default)
        member = self[name]
        del self[name]
        return member

    def popitem(self, last: bool = True) -> tuple[str, Any]:
        if not self:
            return super().popitem(last)
        name = next(reversed(self) if last else iter(self))
        return name, self.pop(name)

    def clear(self) -> None:
        for name in list(self):
            del self[name]


class Members:
    """The part of `Cell` that registers what is assigned to it."""

    _params: _Table
    _cells: _Table
    _auto_prefix = True
    _listed: tuple[int, list[Parameter], list[Parameter]] = (-1, [], [])

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        for name in ("_params", "_cells"):
            self._set_table(name, {})
        return self

    def _set_table(self, name: str, members: Any) -> None:
        table = _Table(members)
        table.owner = weakref.ref(self)
        _set(self, name, table)

    def __getstate__(self) -> dict[str, Any]:
        state = {key: value for key, value in vars(self).items() if key not in ("_listed", "_shared_run")}
        return state | {"_params": dict(self._params), "_cells": dict(self._cells)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name in ("_params", "_cells"):
            self._set_table(name, state[name])

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            self.insert_param_to_cell(name, value, check_name_contain_dot=False)
        elif isinstance(value, Members):
            if self._auto_prefix:
                value.update_parameters_name(f"{name}.")
            self._params.pop(name, None)
            self._cells[name] = value
        elif isinstance(value, ParameterTuple):
            self._register_tuple(name, value)
        elif name in ("_params", "_cells"):
            for old in list(getattr(self, name)):
                del getattr(self, name)[old]
            getattr(self, name).update(value)
        elif isinstance(value, Tensor) and self._params.get(name) is not None:
            self._params[name].set_data(value)
        elif name in self._params or name in self._cells:
            if value is not None:
                raise TypeError(f"{type(self).__name__}.{name} is a parameter or a cell; got {type(value).__name__}.")
            (self._params if name in self._params else self._cells)[name] = None
        else:
            _set(self, name, value)

    def _register_tuple(self, name: str, parameters: ParameterTuple) -> None:
        _set(self, name, parameters)
        for index, parameter in enumerate(parameters):
            if parameter.name == UNNAMED:
                parameter.name = f"{UNNAMED}${index}"
            key = parameter.name
            while self._params.get(key, parameter) is not parameter:
                key += "$"
            OrderedDict.__setitem__(self._params, key, parameter)  # and no attribute, which might hide another
        _Table.changes += 1

    def __delattr__(self, name: str) -> None:
        if name in self._params or name in self._cells:
            del (self._params if name in self._params else self._cells)[name]
        else:
            object.__delattr__(self, name)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def insert_param_to_cell(self, param_name: str, param: Any, check_name_contain_dot: bool = True) -> None:
        """Register `param`, which takes the name if it has none."""
        if not param_name or (check_name_contain_dot and "." in param_name):
            raise KeyError(f"insert_param_to_cell: the name must not be empty or hold a dot, got {param_name!r}.")
        if param is not None and not isinstance(param, Parameter):
            raise TypeError(f"insert_param_to_cell: expected a Parameter, got {type(param).__name__}.")
        if param is not None and param.name == UNNAMED:
            param.name = param_name
        self._cells.pop(param_name, None)
        self._params[param_name] = param

    def insert_child_to_cell(self, child_name: str, child_cell: Any) -> None:
        """Register `child_cell`, leaving the names of its parameters as they are."""
        if not child_name or "." in child_name:
            raise KeyError(f"insert_child_to_cell: the name must not be empty or hold a dot, got {child_name!r}.")
        if child_cell is not None and not isinstance(child_cell, Members):
            raise TypeError(f"insert_child_to_cell: expected a Cell, got {type(child_cell).__name__}.")
        self._cells[child_name] = child_cell

    def name_cells(self) -> OrderedDict[str, Any]:
        """The direct children by name, each once."""
        first = {id(cell): name for name, cell in reversed(self._cells.items()) if cell is not None}
        return OrderedDict((name, cell) for name, cell in self._cells.items() if first.get(id(cell)) == name)

    def cells(self) -> Any:
        """The direct children."""
        return self.name_cells().values()

    def cells_and_names(self, cells: set[Any] | None = None, name_prefix: str = "") -> Iterator[tuple[str, Any]]:
        """This cell and all below it, each once and with its path. Those in `cells` are left out."""
        seen = set() if cells is None else cells
        if self not in seen:
            seen.add(self)
            yield name_prefix, self
            for name, child in list(self._cells.items()):
                if child is not None:
                    yield from child.cells_and_names(seen, f"{name_prefix}.{name}" if name_prefix else name)

    def get_sub_cell(self, target: str) -> Any:
        """The cell at a dotted path."""
        cell: Any = self
        for name in filter(None, target.split(".")):
            if (cell := cell._cells.get(name)) is None:
                raise AttributeError(f"get_sub_cell: there is no cell {name!r} on the path {target!r}.")
        return cell

    def parameters_and_names(self, name_prefix: str = "", expand: bool = True) -> Iterator[tuple[str, Parameter]]:
        """Each parameter once, with its path; without `expand`, only this cell's own."""
        seen = set()
        for path, cell in self.cells_and_names(name_prefix=name_prefix) if expand else [(name_prefix, self)]:
            for name, parameter in list(cell._params.items()):
                if parameter is not None and id(parameter) not in seen:
                    seen.add(id(parameter))
                    yield f"{path}.{name}" if path else name, parameter

    def _lists(self) -> tuple[int, list[Parameter], list[Parameter]]:
        """All parameters, and those that no child has. They are listed again only after a table has changed."""
        if self._listed[0] != _Table.changes:
            below = {id(each) for child in self.cells() for each in child.get_parameters()}
            every = list(self.get_parameters())
            _set(self, "_listed", (_Table.changes, every, [each for each in every if id(each) not in below]))
        return self._listed

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Each parameter once."""
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The parameters that require a gradient."""
        return [parameter for parameter in self.get_parameters(recurse) if parameter.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        """The parameters that require none."""
        return [parameter for parameter in self.get_parameters(recurse) if not parameter.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> OrderedDict[str, Parameter]:
        """The parameters by their own names."""
        return OrderedDict((parameter.name, parameter) for parameter in self.get_parameters(recurse))

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Parameter, Parameter]:
        """Each parameter, mapped to itself: initializers have run already."""
        return {parameter: parameter for parameter in self.get_parameters()}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each parameter by `prefix` and its path."""
        for path, parameter in self.parameters_and_names(expand=recurse):
            parameter.name = prefix + path

    def check_names(self) -> None:
        """Raise if two parameters have one name."""
        paths: dict[str, str] = {}
        for path, parameter in self.parameters_and_names():
            if paths.setdefault(parameter.name, path) != path:
                raise ValueError(f"The parameters {paths[parameter.name]} and {path} are both named {parameter.name}.")

    def check_names_and_refresh_name(self) -> None:
        """Name the parameters by their paths if two have one name."""
        names = [parameter.name for parameter in self.get_parameters()]
        if len(set(names)) < len(names):
            self.update_parameters_name()
