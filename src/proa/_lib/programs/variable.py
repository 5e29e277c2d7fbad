"""The named places in a program that hold a tensor while it runs."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from proa._engine import release
from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.core.value import user_site
from proa._engine.ir.dtypes import DType
from proa._lib.parameters import Parameter
from proa._lib.programs.hooks import mode_hint
from proa._lib.programs.scope import Scope, global_scope

if TYPE_CHECKING:
    from proa._lib.programs.program import Block, Operator

TRAINING_ATTRIBUTES = ("optimize_attr", "regularizer", "need_clip", "do_model_average")
_unconverted: list[Callable[..., Any]] = []  # the calls that are under way


class _Shape(tuple[int, ...]):
    """A variable's shape before Paddle 3: a tuple, which also equals, and joins with, a list."""

    __slots__ = ()
    __hash__ = tuple.__hash__

    def __getitem__(self, index: Any) -> Any:
        return _Shape(tuple(self)[index]) if type(index) is slice else super().__getitem__(index)

    def __eq__(self, other: object) -> bool:
        return (list(self) if isinstance(other, list) else tuple(self)) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __add__(self, other: Any) -> Any:
        return [*self, *other] if isinstance(other, list) else _Shape(tuple(self) + other)

    def __radd__(self, other: Any) -> Any:
        return [*other, *self] if isinstance(other, list) else NotImplemented


def _is_asked_by_user() -> bool:
    return bool(old_rules.thread.rules & old_rules.VARIABLES)


def unconverted(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function`, whose branches the original would rewrite. In it, `if variable:` is about a value, and so raises."""

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        _unconverted.append(function)
        try:
            return function(*args, **kwargs)
        finally:
            _unconverted.pop()

    return call


class Variable(Tensor):
    """A tensor of a static program. It has a shape, with -1 for a size that varies, but no value until a run."""

    persistable = False
    is_data = False
    lod_level = 0  # how many levels of sequences its rows form
    _is_array = False  # a list of tensors, of which `shape` describes one
    _checks_shape = True  # of what is fed
    op: Operator | None = None  # the call that makes it
    _is_stopped = False  # by the user, and not merely because nothing before it needs a gradient
    _known: list[int | None] | None = None  # of a few integers, those that are the same in every run
    _tensor: Tensor | None = None  # the eager tensor that it stands for, in place of an entry in a scope
    # Set while eager code is traced. That code does not expect -1, so it is given a size that varies as a variable.
    _size_of: ClassVar[Any] = None

    def __init__(self, block: Block, name: str, shape: Iterable[int], dtype: DType, stop_gradient: bool = True) -> None:
        self.block, self.name, self._stop_gradient = block, name, stop_gradient
        self._shape, self._dtype = self._declared = tuple(shape), dtype
        block.program._variables[self] = None

    @property
    def _value(self) -> NoReturn:  # type: ignore[override]
        if Variable._size_of is not None:
            raise RuntimeError(
                f"The model cannot be exported: Python needs the value of a tensor ({self._text()}) at {user_site()}. "
                "Write a branch with static.nn.cond or where, and a loop with static.nn.while_loop. If the value is "
                "the size of an axis, fix that size in input_spec."
            )
        remedy = "Call get_value()" if self.persistable else "Put it in the fetch_list of Executor.run"
        raise RuntimeError(
            f"{self.name} is a variable of a static program, and has no value while the program is built. {remedy} to "
            "read it, and use static.nn.cond or while_loop to branch on it."
            + (mode_hint() or " Ops on variables need enable_static().")
        )

    @property
    def _key(self) -> object:
        """Variables with one key are one place."""
        return self.name if (self.persistable or self.is_data) and self._tensor is None else id(self)

    @property
    def shape(self) -> list[int]:
        if Variable._size_of is not None and -1 in self._shape and _is_asked_by_user():
            return [Variable._size_of(self, axis) if size < 0 else size for axis, size in enumerate(self._shape)]
        return _Shape(self._shape) if release.of("paddle")[0] < 3 else list(self._shape)  # type: ignore[return-value]

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        if Variable._size_of is not None and -1 in self._shape and _is_asked_by_user():
            return Variable._size_of(self, None)
        return -1 if -1 in self._shape else math.prod(self._shape)

    @property
    def stop_gradient(self) -> bool:
        """Whether gradients end here. `append_backward` and `gradients` read it when they are called."""
        return self._stop_gradient

    @stop_gradient.setter
    def stop_gradient(self, stop: bool) -> None:
        self._stop_gradient = self._is_stopped = bool(stop)

    def _stored(self, scope: Scope | None) -> Tensor:
        """The tensor that holds this persistable variable from run to run."""
        return (scope or global_scope())._read(self.name) if self._tensor is None else self._tensor

    def get_value(self, scope: Scope | None = None) -> Tensor:
        """The value that a persistable variable has in `scope`, by default the global one."""
        return wrap(self._stored(scope)._value)

    def set_value(self, value: Any, scope: Scope | None = None) -> None:  # type: ignore[override]
        """Replace a persistable variable's value in `scope`. Before it has one, the startup program will set it."""
        from proa._lib.programs.parameters import set_value  # which builds on programs

        set_value(self, value, scope)

    def detach_(self) -> Variable:
        """Have gradients end here."""
        self.stop_gradient = True
        return self

    @property  # type: ignore[misc]
    def data(self) -> NoReturn:  # type: ignore[override]
        raise RuntimeError(f"{self.name}.data: variables share no writes. Use detach(), set_value or an initializer.")

    def __len__(self) -> int:
        if not self._shape or self._shape[0] < 0:
            raise TypeError(f"{self._text()} has no fixed length. Use paddle.shape(x)[0] or static.nn.while_loop.")
        return self._shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return map(self.__getitem__, range(len(self)))

    def __bool__(self) -> bool:
        # Before Paddle 3 it is true like any object, and `if mask:` asks whether one was given.
        is_object = release.of("paddle")[0] < 3 and Variable._size_of is None and not _unconverted
        return True if is_object and _is_asked_by_user() else self._value

    def __format__(self, spec: str) -> str:
        return self._value if spec else repr(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        from proa._lib.programs.parameters import duplicate

        return duplicate(self) if self.persistable else self

    def _text(self) -> str:
        return f"{self.name}: {self._dtype.name}{list(self._shape)}"

    def __repr__(self) -> str:
        return f"Variable({self._text()}, stop_gradient={self.stop_gradient}, persistable={self.persistable})"

    __str__ = __repr__
    __hash__ = object.__hash__


class StaticParameter(Variable, Parameter):
    """A parameter of a static program. Its value lives in a scope, under its name."""

    persistable = True

    def _train_like(self, source: Any) -> None:
        vars(self).update({name: copy.copy(getattr(source, name)) for name in TRAINING_ATTRIBUTES})
