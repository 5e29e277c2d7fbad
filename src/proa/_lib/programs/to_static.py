"""`to_static` and its switches."""

from __future__ import annotations

import functools
import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from proa._engine.core.recorder import Recorder, state
from proa._engine.core.tensor import Tensor
from proa._lib.layers.layer import Layer
from proa._lib.programs.rewriting import callees
from proa._lib.programs.signature import as_specs, check, describe
from proa._lib.trees import leaves

_enabled = True


class LastCall(NamedTuple):
    """What `jit.save` needs of a call. It keeps no tensor alive."""

    args: list[Any]
    kwargs: dict[str, Any]
    results: list[weakref.ref[Tensor]]


class _Traceable:
    """What exporters read of a `to_static` function."""

    _concrete: Any = None

    def concrete_program_specify_input_spec(self, input_spec: Any = None, with_hook: bool = False) -> Any:
        """The function as a program, for these inputs or else for those that it is known to take."""
        from proa._lib.programs.tracing import concrete_program_of  # which builds on this module

        self._concrete = concrete_program_of(self, input_spec)
        return self._concrete

    @property
    def concrete_program(self) -> Any:
        """Its `inputs`, `outputs`, `parameters` and `main_program`."""
        return self._concrete or self.concrete_program_specify_input_spec()

    def rollback(self: Any) -> Any:
        """The plain function, which a layer then has again."""
        plain = self.__wrapped__
        if isinstance(owner := getattr(plain, "__self__", None), Layer):
            vars(owner)[plain.__name__] = plain
        return plain

    main_program = property(lambda self: self.concrete_program.main_program, doc="The function as a program.")
    inputs = property(lambda self: self.concrete_program.inputs, doc="The variables that `main_program` is fed.")
    outputs = property(lambda self: self.concrete_program.outputs, doc="The variables that `main_program` gives.")


class _Bound(_Traceable):
    """A `to_static` method of an instance."""

    def __init__(self, function: StaticFunction, instance: object) -> None:
        self.__func__, self.__self__ = function, instance

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__func__(self.__self__, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__func__, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.__self__, self.__func__.__name__)

    __signature__ = property(lambda self: inspect.signature(MethodType(self.__func__, self.__self__)))
    __wrapped__ = property(lambda self: MethodType(self.__func__.dygraph_function, self.__self__))
    # Each look-up makes another of these, and their variables must belong together.
    _concrete = property(
        lambda self: self.__func__._programs.get(id(self.__self__)),
        lambda self, found: (
            self.__func__._follows(self.__self__) and self.__func__._programs.update({id(self.__self__): found})
        ),
    )


class StaticFunction(_Traceable):
    """Calls `dygraph_function`, and has the graph that it records compiled whole at first sight."""

    __name__: str
    __qualname__: str

    def __init__(self, function: Callable[..., Any], input_spec: Sequence[Any] | None) -> None:
        self.__name__ = self.__qualname__ = type(function).__name__
        functools.update_wrapper(self, function)
        self.dygraph_function = function
        self._input_spec = as_specs(input_spec)
        self._last_calls: dict[int, tuple[Any, ...]] = {}  # by the id of the instance, or of None
        self._programs: dict[int, Any] = {}

        parameters = list(inspect.signature(function).parameters.values())
        self._first = int(bool(parameters) and parameters[0].name in ("self", "cls"))  # A spec leaves these out.
        inputs = parameters[self._first :]
        self._names = [p.name for p in inputs if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        if not any(p.kind is p.VAR_POSITIONAL for p in inputs):
            self._names += [p.name for p in inputs if p.kind is p.KEYWORD_ONLY]
        takes_more = any(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in inputs)
        if input_spec and len(input_spec) > len(self._names) and not takes_more:
            raise ValueError(
                f"to_static: input_spec has {len(input_spec)} entries, but {self.__qualname__} takes only "
                f"({', '.join(self._names)}). Nest the specs of an argument that is a list or a dict."
            )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        recorder = state.recorder
        if not _enabled or type(recorder) is not Recorder:
            return self.dygraph_function(*args, **kwargs)
        inputs = args[self._first :]
        if self._input_spec:
            self._check(inputs, kwargs)
        signature = list(map(describe, inputs)), describe(kwargs) if kwargs else kwargs
        if recorder.armed:  # That graph is over, and running it later would use up the hint.
            recorder.run("optimizer step")
        recorder.at_once = True
        result = self.dygraph_function(*args, **kwargs)
        if recorder.slots:  # A cut inside the body clears the hint.
            recorder.at_once = True
        owner = args[0] if self._first and args else None
        if id(owner) in self._last_calls or self._follows(owner):
            results = [weakref.ref(result)] if type(result) is Tensor else map(weakref.ref, leaves(result, Tensor))
            self._last_calls[id(owner)] = signature, list(results)
        return result

    def _follows(self, owner: object) -> bool:
        """Have the last call of `owner` forgotten with it, since another object may get its id."""
        if owner is not None:
            if not type(owner).__weakrefoffset__:
                return False
            for known in self._last_calls, self._programs:
                weakref.finalize(owner, known.pop, id(owner), None)
        return True

    def _last_call(self, owner: object = None) -> LastCall | None:
        found = self._last_calls.get(id(owner))
        return None if found is None else LastCall(found[0][0], found[0][1], found[1])

    def _check(self, inputs: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        for index, spec in enumerate(self._input_spec):
            name = self._names[index] if index < len(self._names) else str(index)
            value = inputs[index] if index < len(inputs) else kwargs.get(name)
            check(spec, value, f"{self.__qualname__}: argument {name}")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self.dygraph_function, FunctionType)
        return _Bound(self, instance) if binds else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        # A decorated function goes by name, as a plain one does. A layer's `forward` is copied with its layer.
        if getattr(sys.modules.get(self.__module__), self.__qualname__, None) is self:
            return self.__qualname__
        return StaticFunction, (self.dygraph_function, self._input_spec)


def _converted(function: Callable[..., Any], input_spec: Sequence[Any] | None) -> StaticFunction:
    earlier = function.__func__ if isinstance(function, MethodType | _Bound) else function
    if isinstance(earlier, StaticFunction):  # A new spec replaces the old one.
        plain = earlier.dygraph_function
        function = MethodType(plain, function.__self__) if isinstance(function, MethodType | _Bound) else plain
        input_spec = earlier._input_spec if input_spec is None else input_spec
    return StaticFunction(function, input_spec)


def to_static(
    function: Any = None,
    input_spec: Sequence[Any] | None = None,
    build_strategy: object = None,
    backend: str | None = "CINN",
    *,
    full_graph: bool | None = None,
) -> Any:
    """Have a function, a method, a layer or a whole training step compiled at its first call, not its second.

    The Python body runs on every call, so branches and attributes never go stale, and the results are the
    same bits as without it. A layer is changed in place and returned. Arguments that do not fit `input_spec`
    are an error. `build_strategy`, `backend` and `full_graph` have no effect: there is one compiler.
    """
    if input_spec is not None and not isinstance(input_spec, list | tuple):
        raise TypeError(f"to_static: input_spec must be a list with one entry for each argument, got {input_spec!r}.")
    if backend not in ("CINN", "PHI", None):
        raise ValueError(f"to_static: backend must be 'CINN', 'PHI' or None, got {backend!r}.")
    if function is None:
        return functools.partial(to_static, input_spec=input_spec)
    if isinstance(function, Layer):
        vars(function)["forward"] = _converted(function.forward, input_spec)
        return function
    if isinstance(function, type) or not callable(function):
        raise TypeError(f"to_static: expected a function, a method or an instance of Layer, got {function!r}.")
    return _converted(function, input_spec)


def not_to_static(func: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """Have an export run `func` as it is, where it rewrites the model's other functions."""
    if func is None:
        return not_to_static
    if isinstance(function := getattr(func, "__func__", func), FunctionType):
        setattr(function, callees.EXEMPT, True)
    return func


def ignore_module(modules: Sequence[ModuleType]) -> None:
    """`not_to_static` for all the functions of these modules."""
    callees.ignored_modules.update(module.__name__ for module in modules)


def set_code_level(level: int = 100, also_to_stdout: bool = False) -> None:
    """Accepted without effect: code is rewritten only for an export, and is not shown."""


def set_verbosity(level: int = 0, also_to_stdout: bool = False) -> None:
    """Accepted without effect, like `set_code_level`."""


def enable_to_static(enable_to_static_bool: bool) -> None:
    """Turn `to_static` on or off in the whole process, for functions that are already converted too."""
    global _enabled
    _enabled = bool(enable_to_static_bool)
