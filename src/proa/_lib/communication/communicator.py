"""Collectives over a set of ranks, in no dialect's terms. With one rank they are trivial, and MPI is not loaded.

`combine` and `stack` are recorded like any op. The others act at once, after all that was recorded before them.
"""

from __future__ import annotations

import contextlib
import dataclasses
import pickle
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core import recorder
from proa._engine.core.primitives.collective import all_gather, all_reduce
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, scalar, spec_of, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Shape, filter_order
from proa._lib.communication import ranks as _ranks
from proa._lib.communication import wire as _wire
from proa._lib.communication.wire import DATA, DistributedError
from proa._lib.mode import in_dynamic_mode

_FOLDS: dict[str, np.ufunc] = {
    "sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum,
}  # fmt: skip
_SMALL_BYTES = 1 << 16  # up to which one round of whole arrays beats two rounds of shares


class _Ledger:
    def __init__(self) -> None:
        self.tickets: Counter[tuple[int, ...]] = Counter()
        self.waiting = 0  # exchanges that are recorded and have not run
        self.has_traced = False  # A traced graph's exchanges cannot be counted.


_ledger = _Ledger()


def digest(item: object) -> str:
    """A few characters by which ranks compare something long."""
    return f"{zlib.crc32(repr(item).encode()):08x}"


def _laid_out(flat: np.ndarray, shape: Shape) -> np.ndarray:
    """`flat` in `shape`. Ranks must agree on the order, so only the shape decides. It suits stored filters."""
    if len(shape) < 3:
        return flat.reshape(shape)
    order = filter_order(len(shape))
    return flat.reshape([shape[axis] for axis in order]).transpose(np.argsort(order))


def world() -> Communicator:
    size, rank, _ = _ranks.place()
    return Communicator(tuple(range(size)), rank)


@dataclasses.dataclass(frozen=True)
class Communicator:
    """`ranks` are the members' ranks in the job. Every other rank here, as `rank` itself, counts among them."""

    ranks: tuple[int, ...]
    rank: int
    timeout: float | None = None

    @property
    def size(self) -> int:
        return len(self.ranks)

    def subset(self, ranks: Sequence[int], timeout: float | None = None) -> Communicator | None:
        """Some of the members, or None on the others. It needs no exchange."""
        if not ranks or len(set(ranks)) != len(ranks) or not all(0 <= rank < self.size for rank in ranks):
            raise ValueError(f"A group needs distinct ranks in [0, {self.size}), got {list(ranks)}.")
        members = tuple(self.ranks[rank] for rank in ranks)
        return Communicator(members, ranks.index(self.rank), timeout) if self.rank in ranks else None

    def combine(self, tensors: Sequence[Tensor], how: str | int, label: str) -> list[Tensor]:
        """Each tensor's "sum", "mean", "prod", "max" or "min" over the ranks, or with a rank its value there.

        They have one dtype and travel together. Sums and means are differentiable. `label` names it in errors.
        """
        if self.size == 1 or not tensors:
            return list(tensors)
        label = f"{label} of {spec_of(tensors[0])}" if len(tensors) == 1 else label
        return all_reduce.many(self.ticket(), *tensors, peers=self, how=how, what=label)

    def stack(self, tensor: Tensor, label: str) -> Tensor:
        """The tensor of every rank along a new first axis, outside autograd."""
        tensor = wrap(tensor._value)
        if self.size == 1:
            return reshaped(tensor, (1, *tensor.shape))
        return all_gather(self.ticket(), tensor, peers=self, what=f"{label} of {spec_of(tensor)}")

    def deal(self, items: Sequence[Any], label: str) -> list[Any]:
        """Send each rank its item, pickled, and return what each has sent here."""
        if self.size == 1:
            return [pickle.loads(pickle.dumps(items[0]))]
        distinct = {id(item): item for item in items}
        packed = {key: np.frombuffer(pickle.dumps(item), np.uint8) for key, item in distinct.items()}
        parcels = [packed[id(item)] for item in items]
        self.flush()
        with self._meeting(label, self._next_number()) as wire:
            sizes = np.array([[parcel.size] for parcel in parcels])
            self._move(wire, label, list(sizes.copy()), list(sizes))
            received = [np.empty(size, np.uint8) for (size,) in sizes]
            self._move(wire, label, parcels, received)
        received[self.rank] = parcels[self.rank]
        return [pickle.loads(parcel.data) for parcel in received]

    def gather_objects(self, item: Any, label: str) -> list[Any]:
        return self.deal([item] * self.size, label)

    def barrier(self) -> None:
        if self.size > 1:
            self.flush()
            with self._meeting("barrier", self._next_number()):
                pass

    def flush(self) -> None:
        """Run the exchanges that are recorded. If there are none, the graph is not cut."""
        if _ledger.waiting or _ledger.has_traced:
            recorder.synchronize("collective")
            _ledger.waiting = 0

    def seconds(self) -> float:
        return self.timeout or _ranks.timeout()

    # What follows is called by the primitives.

    @property
    def overlaps(self) -> bool:
        return _wire.connect().background is not None

    def ticket(self, counted: bool = True) -> Tensor:
        if not counted or type(recorder.state.recorder) is not recorder.Recorder:
            _ledger.has_traced = True
            return scalar(0, dtypes.int64)
        _ledger.waiting += 1
        return scalar(self._next_number(), dtypes.int64)

    def abandon(self) -> None:
        wire = _wire.connect()
        wire.failure = wire.failure or "a step that had a collective in it failed"

    def combine_arrays(self, arrays: Sequence[np.ndarray], how: str | int, what: str, ticket: int) -> list[np.ndarray]:
        return self._combining(arrays, how, what, ticket)()

    def begin_combining(
        self, arrays: Sequence[np.ndarray], how: str | int, what: str, ticket: int
    ) -> Callable[[], list[np.ndarray]]:
        wire = _wire.connect()
        wire.check_process(what)
        assert wire.background is not None
        return wire.background.begin(self._combining(arrays, how, what, ticket))

    def _combining(
        self, arrays: Sequence[np.ndarray], how: str | int, what: str, ticket: int
    ) -> Callable[[], list[np.ndarray]]:
        """Copy `arrays`, and give the function that exchanges the copy."""
        _ledger.waiting -= ticket > 0
        flat = np.empty(sum(array.size for array in arrays), arrays[0].dtype)
        parts = np.split(flat, np.cumsum([array.size for array in arrays[:-1]], dtype=int))
        results = [_laid_out(part, array.shape) for part, array in zip(parts, arrays)]
        for result, array in zip(results, arrays):
            result[...] = array
        what = f"{what} ({how if isinstance(how, str) else f'from rank {self.ranks[how]}'})"
        details = flat.dtype.name, [array.shape for array in arrays]

        def exchange() -> list[np.ndarray]:
            with self._meeting(what, ticket, details) as wire, np.errstate(all="ignore"):
                if isinstance(how, int):
                    self._spread(wire, what, flat, how)
                else:
                    self._fold(wire, what, flat, how)
            return results

        return exchange

    def stack_array(self, array: np.ndarray, what: str, ticket: int) -> np.ndarray:
        _ledger.waiting -= ticket > 0
        rows = np.empty((self.size, array.size), array.dtype)
        rows[self.rank] = array.reshape(-1)
        with self._meeting(what, ticket, (array.dtype.name, array.shape)) as wire:
            self._move(wire, what, [rows[self.rank]] * self.size, list(rows))
        return rows.reshape(self.size, *array.shape)

    def _next_number(self) -> int:
        _ledger.tickets[self.ranks] += 1
        return _ledger.tickets[self.ranks]

    @contextlib.contextmanager
    def _meeting(self, what: str, ticket: int, details: object = None) -> Iterator[_wire.Wire]:
        """Wait until every member has come for the same thing. Leaving by an exception ends this rank's part."""
        # In the background, the plan that began the exchange holds the lock.
        with contextlib.nullcontext() if _wire.current and _wire.current.is_in_background() else recorder.lock:
            wire = _wire.connect()
            wire.check(what)
            wire.failure = f"{what} did not finish"
            own = f"collective {ticket} [{digest((self.ranks, what, details))}], {what}"
            others = [peer for peer in self.ranks if peer != wire.rank]
            for peer, theirs in wire.swap_notes(own, others, what, self.seconds()).items():
                if theirs != _wire.text_of(_wire.note_of(own)):
                    raise DistributedError(
                        f"The ranks disagree: rank {wire.rank} is at {own}, but rank {peer} is at {theirs}. Every "
                        "rank of a group must call the same collectives in the same order, on the same shapes."
                    )
            yield wire
            wire.failure = None

    def _move(self, wire: _wire.Wire, what: str, sends: Sequence[Any], receives: Sequence[Any]) -> None:
        """Both have an array or None for each member. This rank's own entries are left alone."""

        def keyed(arrays: Sequence[Any]) -> Mapping[int, np.ndarray]:
            return {peer: array for peer, array in zip(self.ranks, arrays) if peer != wire.rank and array is not None}

        wire.wait(wire.post(DATA, keyed(sends), keyed(receives)), what, self.seconds(), spin=2)

    def _fold(self, wire: _wire.Wire, what: str, flat: np.ndarray, how: str) -> None:
        """Each rank folds one share and hands it round. Every element is folded in the order of the ranks."""
        is_small = flat.nbytes <= _SMALL_BYTES
        shares = [flat] * self.size if is_small else np.array_split(flat, self.size)
        own = shares[self.rank]
        terms = [own if rank == self.rank else np.empty_like(own) for rank in range(self.size)]
        self._move(wire, what, shares, terms)
        for term in terms[1:-1]:
            _FOLDS[how](terms[0], term, out=terms[0])
        _FOLDS[how](terms[0], terms[-1], out=own)
        if how == "mean":
            own /= self.size
        if not is_small:
            self._move(wire, what, [own] * self.size, shares)

    def _spread(self, wire: _wire.Wire, what: str, flat: np.ndarray, root: int) -> None:
        """The ranks that have the data double in each round."""
        distance, reach = (self.rank - root) % self.size, 1
        while reach < self.size:
            sends: list[Any] = [None] * self.size
            receives = sends.copy()
            if distance < min(reach, self.size - reach):
                sends[(self.rank + reach) % self.size] = flat
            elif reach <= distance < 2 * reach:
                receives[(self.rank - reach) % self.size] = flat
            self._move(wire, what, sends, receives)
            reach *= 2


def in_either_mode(name: str, function: Callable[..., Any], *args: Any) -> Any:
    """Call `function`, or add it to the program if it is given variables. No fetch list leaves it out of a run."""
    if not in_dynamic_mode():
        from proa._lib import trees
        from proa._lib.programs import program, record, variable

        if trees.leaves(args, variable.Variable):
            result = record.record(name, function, args, {})
            program.default_main_program().current_block().ops[-1].has_effect = True
            return result
    return function(*args)
