"""Runs programs."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine import release
from proa._engine.core.random import Stream, default_stream
from proa._engine.core.recorder import state, take_back_step
from proa._engine.core.single import indexable
from proa._engine.core.tensor import Tensor, from_array, wrap
from proa._engine.core.value import Value
from proa._engine.ir.buffer import Buffer
from proa._engine.ir.dtypes import DType, bfloat16
from proa._engine.ir.errors import DTypeError, ShapeError
from proa._engine.ir.spec import Spec
from proa._lib.arguments import converted
from proa._lib.mode import eagerly, thread
from proa._lib.places import resolve
from proa._lib.programs.compiled import CompiledProgram
from proa._lib.programs.program import Operator, Program, default_main_program
from proa._lib.programs.ragged import LoD, Ragged
from proa._lib.programs.replay import Replay
from proa._lib.programs.scope import Scope, global_scope
from proa._lib.programs.structured import Structured, carried
from proa._lib.programs.variable import Variable
from proa._lib.trees import leaves, listed

_MAX_PREPARED = 64
_MAX_SHAPES = 256


class Feed:
    """Checks and copies what is fed to one variable."""

    def __init__(self, variable: Variable) -> None:
        self.variable = variable
        self._accepted: dict[Any, Spec] = {}

    def tensor(self, given: Any) -> Tensor:
        if type(given) is np.ndarray:
            if (spec := self._accepted.get((given.shape, given.dtype))) is not None:
                return wrap(Value(spec, Buffer.holding(given, spec)))
        elif type(given) is Tensor and given._value.spec in self._accepted:
            return wrap(given._value)
        elif isinstance(given, Structured):
            return carried(given)
        elif hasattr(given, "recursive_sequence_lengths"):  # a LoDTensor
            return self._sequences(np.asarray(given), given.lod())
        tensor = self._converted(given)
        spec = tensor._value.spec
        self._check(spec.shape, spec.dtype)
        if len(self._accepted) > _MAX_SHAPES:
            self._accepted.clear()
        self._accepted[spec] = self._accepted[spec.shape, spec.dtype.numpy] = spec
        return tensor

    def _check(self, got: Sequence[int], kind: DType) -> None:
        (shape, dtype), name = self.variable._declared, self.variable.name
        # Paddle 1.x looks only at the axes that are fed, so labels of [N] pass for [N, 1].
        has_axes = len(got) == len(shape) or (0 < len(got) < len(shape) and release.may_be_fluid())
        fits = has_axes and all(size in (-1, other) for size, other in zip(shape, got))
        if self.variable._checks_shape and not fits:
            raise ShapeError(f"Executor.run: {name!r} takes the shape {list(shape)}, but was fed {list(got)}.")
        if kind is not dtype and self.variable._checks_shape:
            raise DTypeError(f"Executor.run: {name!r} takes {dtype.name}, but was fed {kind.name}. Use astype.")

    def _sequences(self, rows: np.ndarray, offsets: Any) -> Tensor:
        if not offsets:
            return self.tensor(rows)
        lod = LoD(offsets)
        if not rows.ndim or not lod.is_valid(len(rows)):
            raise ValueError(
                f"Executor.run: the LoD {offsets} fed to {self.variable.name!r} does not fit {rows.shape}."
            )
        tensor = from_array(rows)
        self._check(rows.shape, tensor.dtype)
        return Ragged(lod, tensor)

    def _converted(self, given: Any) -> Tensor:
        shape, dtype = self.variable._declared
        try:
            if isinstance(given, Tensor):
                return wrap(given._value)
            if hasattr(given, "__array__") and not isinstance(given, np.generic):
                return from_array(np.asarray(given))
            array = np.array(given)  # Python's numbers have no dtype of their own.
            if array.dtype.kind == "f" and not dtype.is_float:
                return from_array(array)
            return converted(array.reshape(1) if not array.ndim and len(shape) == 1 else array, dtype)
        except (TypeError, ValueError) as error:
            raise DTypeError(f"Executor.run: the feed {self.variable.name!r} is not numeric: {error}") from error


def feed_dict(feed: Any) -> Mapping[str, Any]:
    if isinstance(feed, list | tuple) and len(feed) == 1:  # A loader gives one dict for each place.
        feed = feed[0]
    if not isinstance(feed, Mapping | None):
        raise TypeError(f"Executor.run: feed must be a dict from names to arrays, got {type(feed).__name__}.")
    return feed or {}


def fetched(program: Program, item: Any) -> Variable | Operator:
    """What `item` of a fetch list means in `program`."""
    if isinstance(item, Operator):
        if item not in program.global_block().ops:
            raise ValueError(f"Executor.run: the call {item.type} is not in this program.")
        return item
    if isinstance(item, str):
        return program.global_block().var(item)
    if isinstance(item, Tensor) and item in program._captured:
        return program._captured[item]
    if not isinstance(item, Variable):
        raise TypeError(f"Executor.run: fetch_list must hold variables or their names, got {type(item).__name__}.")
    if item not in program._variables and not item.persistable:
        raise ValueError(f"Executor.run: {item.name} is not a variable of this program.")
    return item


class _Prepared:
    def __init__(self, program: Program, scope: Scope, names: Sequence[str], fetches: Any, use_prune: bool) -> None:
        known = program.global_block().vars
        known |= {variable.name: variable for variable in program._variables if variable.is_data}
        self.feeds = [(name, Feed(known[name])) for name in names if name in known]
        unknown = [name for name in names if name not in known]
        wanted = [fetched(program, item) for item in leaves(fetches)]
        try:
            with eagerly():
                self.replay = Replay(program, scope, [feed.variable for _, feed in self.feeds], wanted, not use_prune)
        except ValueError as error:
            if unknown:
                error.add_note(f"The program has no use for the feeds {unknown}.")
            raise
        if unknown:
            warnings.warn(f"Executor.run: the program has no variables named {unknown} to feed.", stacklevel=4)
        self.version, self.changes = program._version, Scope._changes


@contextlib.contextmanager
def _own_stream(program: Program, scope: Scope) -> Iterator[None]:
    own = scope._streams.setdefault((program, program.random_seed), Stream(program.random_seed))
    outer = default_stream.seed, default_stream.draws
    default_stream.seed, default_stream.draws = own.seed, own.draws
    try:
        yield
    finally:
        own.draws = default_stream.draws
        default_stream.seed, default_stream.draws = outer


def _tensor(value: Any) -> Tensor:
    return wrap(value) if type(value) is Value else value


def _array(value: Any) -> np.ndarray:
    if type(value) is not Value:
        return value.numpy()
    if type(value.data) is Buffer and value.spec.dtype is not bfloat16:
        return value.data.array(value.spec).copy()
    return wrap(value).numpy()


class Executor:
    """Runs programs on `place`, or on the best device present."""

    def __init__(self, place: Any = None) -> None:
        self.place = resolve("Executor", place)
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}

    def close(self) -> None:
        """Forget the runs that were prepared."""
        self._prepared.clear()

    def run(
        self, program: Any = None, feed: Any = None, fetch_list: Any = None, feed_var_name: str = "feed",
        fetch_var_name: str = "fetch", scope: Scope | None = None, return_numpy: bool = True,
        use_program_cache: bool = False, use_prune: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Run `program` on a copy of the arrays in `feed`, and return the values of `fetch_list`.

        Only what is fetched or changes a persistable variable is computed. With `use_prune` only what is fetched,
        which may include the calls that `minimize` returned.
        """
        if type(feed) is not dict:
            feed = feed_dict(feed)
        if type(fetch_list) is not list:
            fetch_list = listed(fetch_list)
        if type(program) is not Program:
            program = default_main_program() if program is None else program
            program = program._program if isinstance(program, CompiledProgram) else program
            if not isinstance(program, Program):
                raise TypeError(f"Executor.run: expected a Program, got {type(program).__name__}.")
            if hasattr(program, "_run_in_parts"):
                results: list[Any] = program._run_in_parts(self, feed, fetch_list, scope)
                return [tensor.numpy() for tensor in results] if return_numpy else results
        values = self._run(program, feed, fetch_list, scope or global_scope(), use_prune)
        if not return_numpy:
            return list(map(_tensor, values))
        arrays = list(map(_array, values))
        for index, array in enumerate(arrays):  # no comprehension: `indexable` looks at who called its caller
            if type(array) is np.ndarray and not array.ndim:
                arrays[index] = indexable(array)
        return arrays

    def train_from_dataset(
        self, program: Any = None, dataset: Any = None, scope: Scope | None = None, thread: int = 0,
        debug: bool = False, fetch_list: Any = None, fetch_info: Any = None, print_period: int = 100,
        fetch_handler: None = None,
    ) -> None:  # fmt: skip
        """Run `program` on each batch of `dataset`, and print `fetch_list` after every `print_period` of them."""
        if not hasattr(dataset, "_feeds"):
            raise TypeError(f"Expected a QueueDataset or an InMemoryDataset, got {type(dataset).__name__}.")
        if fetch_handler is not None:
            raise NotImplementedError("fetch_handler is not supported. Use fetch_list and print_period.")
        fetches = listed(fetch_list)
        labels = listed(fetch_info) or [getattr(item, "name", item) for item in fetches]
        if len(labels) != len(fetches):
            raise ValueError(f"fetch_info has {len(labels)} labels for {len(fetches)} variables.")
        program = program._program if isinstance(program, CompiledProgram) else program
        for count, feed in enumerate(dataset._feeds(), 1):
            values = self.run(program, feed, fetches if count % print_period == 0 else [], scope=scope)
            if values:
                print(", ".join([f"batch: [{count}]", *map("{}: {}".format, labels, values)]), flush=True)

    def infer_from_dataset(self, program: Any = None, *args: Any, **options: Any) -> None:
        """`train_from_dataset`, which runs the program as it is: give it a clone for testing."""
        self.train_from_dataset(program, *args, **options)

    def _run(
        self, program: Program, feed: Any, fetch_list: list[Any], scope: Scope, use_prune: bool, cuts: bool = True
    ) -> list[Any]:
        key = (program, scope, use_prune, len(feed), *feed, *fetch_list)
        try:
            prepared = self._prepared.get(key)
        except TypeError:
            key = (*key[: 4 + len(feed)], *leaves(fetch_list))
            prepared = None if leaves(fetch_list, np.ndarray) else self._prepared.get(key)
        if prepared is None or prepared.version != program._version or prepared.changes != Scope._changes:
            if not isinstance(scope, Scope):
                raise TypeError(f"Executor.run: scope must be a Scope, got {type(scope).__name__}.")
            if len(self._prepared) >= _MAX_PREPARED:
                del self._prepared[next(iter(self._prepared))]
            prepared = self._prepared[key] = _Prepared(program, scope, list(feed), fetch_list, use_prune)
        replay, recorder = prepared.replay, state.recorder
        outer = thread.is_eager, state.grad_enabled, state.policy
        try:
            thread.is_eager, state.grad_enabled, state.policy = True, replay.is_differentiated, None
            if replay.trained:
                replay.configure()
            tensors = [target.tensor(feed[name]) for name, target in prepared.feeds]
            if program.random_seed:
                with _own_stream(program, scope):
                    results = replay.run(*tensors)
            else:
                results = replay.run(*tensors)
            del tensors
            if cuts:
                recorder.run("program run")
        except BaseException:
            take_back_step()
            raise
        finally:
            thread.is_eager, state.grad_enabled, state.policy = outer
        return results
