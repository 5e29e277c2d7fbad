"""Trades time for memory: what a function computes is not kept for the backward pass, which runs it again."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.autocast import casting
from proa._engine.core.autograd.engine import Edge, propagate
from proa._engine.core.autograd.tape import Custom, TapeNode, edge, grad_mode, port
from proa._engine.core.random import default_stream
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, scalar, wrap
from proa._lib.mode import in_dynamic_mode
from proa._lib.trees import leaves, mapped
from proa.distributed.fleet._snapshot import Snapshot
from proa.distributed.fleet._tracker import get_rng_state_tracker


def _generators() -> tuple[Any, ...]:
    named = get_rng_state_tracker().get_states_tracker()
    return default_stream.seed, default_stream.draws, np.random.get_state(), random.getstate(), named


def _set_generators(states: tuple[Any, ...]) -> None:
    default_stream.seed, default_stream.draws = states[:2]
    np.random.set_state(states[2])
    random.setstate(states[3])
    get_rng_state_tracker().set_states_tracker(states[4])


def _sources(outputs: Sequence[Tensor], first: int) -> list[Edge]:
    """Where gradients leave the part of the tape that begins at node number `first`."""
    found, edges = [], list(dict.fromkeys(map(edge, outputs)))
    seen = set(edges)
    for place in edges:
        if type(place) is TapeNode and place.number > first:
            new = [parent for parent in dict.fromkeys(place.parents) if parent not in seen]
            seen.update(new)
            edges += new
        elif place is not None:
            found.append(place)
    return found


@contextlib.contextmanager
def _without_hooks(edges: Sequence[Edge]) -> Iterator[None]:
    """The outer pass runs them, on the whole gradient."""
    slots = [(place, "hooks" if type(place) is TapeNode else "_hooks") for place in edges]
    hooked = [(place, slot, hooks) for place, slot in slots if (hooks := getattr(place, slot))]
    try:
        for place, slot, _ in hooked:
            setattr(place, slot, None)
        yield
    finally:
        for place, slot, hooks in hooked:
            setattr(place, slot, hooks)


def _disguised(x: Any) -> Any:
    """`x` times a one that is known only at run time, or the compiler would merge the second run with the first."""
    return x * scalar(1, x.dtype) if isinstance(x, Tensor) and x.dtype.is_float else _as_it_is_now(x)


def _as_it_is_now(x: Any) -> Any:
    if not isinstance(x, Tensor):
        return x
    return wrap(x._value, None if x.stop_gradient else x._node or TapeNode(None, (x,), ()))


class _Segment(Custom):
    name = "recompute"

    def __init__(self, function: Callable[..., Any], arguments: Any, keeps_generators: bool) -> None:
        self.function, self.arguments, self.policy = function, mapped(_as_it_is_now, arguments), state.policy
        self.generators = _generators() if keeps_generators else None
        self.before = Snapshot.of(function, arguments)
        self.sources: list[Edge] = []

    def backward(self, grads: list[Tensor | None]) -> Sequence[Any]:
        outer = _generators()
        try:
            _set_generators(self.generators or outer)
            with self.before.revisited(), grad_mode(True):
                args, kwargs = mapped(_disguised, self.arguments)
                with casting(self.policy):
                    roots = list(map(edge, leaves(self.function(*args, **kwargs), Tensor)))
        finally:
            if self.generators:
                _set_generators(outer)
        pairs = zip(roots, grads, strict=True)
        seeds = [(root, grad) for root, grad in pairs if root is not None and grad is not None]
        with _without_hooks(self.sources):
            found = propagate(seeds, self.sources, retain_graph=state.grad_enabled, blocked=self.sources)
        return [found.get(source) for source in self.sources]

    def release(self) -> None:
        self.arguments, self.before = None, Snapshot([], [])


def recompute(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`function(*args, **kwargs)`, keeping only its arguments for the backward pass, which calls it again.

    That call finds tensors and layers as the first did, and leaves no change in them, so running statistics move
    once. It draws the same random numbers, unless `preserve_rng_state=False`.
    """
    keeps_generators = kwargs.pop("preserve_rng_state", True)
    for hint in "use_reentrant", "offload_indices":
        kwargs.pop(hint, None)
    if not (state.grad_enabled and in_dynamic_mode()):
        return function(*args, **kwargs)
    first, segment = TapeNode(None, (), ()).number, _Segment(function, (args, kwargs), keeps_generators)
    results = function(*args, **kwargs)
    if segment.before.has_new_weights():  # A second run would make them again, and they would get the gradients.
        return results
    outputs = leaves(results, Tensor)
    segment.count, segment.sources = len(outputs), _sources(outputs, first)
    segment.before.keep_tape_of(set(segment.sources))
    node, indices = TapeNode(segment, segment.sources, ()), iter(range(len(outputs)))

    def connected(output: Any) -> Any:
        if not isinstance(output, Tensor):
            return output
        index = next(indices)
        return output if output.stop_gradient else wrap(output._value, port(node, index))

    return mapped(connected, results)


def recompute_sequential(ctx: Mapping[str, Any], functions: Any, *args: Any, **kwargs: Any) -> Any:
    """Apply `functions` in turn, in `ctx["segments"]` runs of which all but the last are recomputed."""
    layers, segments = list(functions), ctx.get("segments", 1)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"recompute_sequential: {len(layers)} functions cannot make {segments} segments.")

    def run(part: list[Any], *inputs: Any) -> tuple[Any, ...]:
        for layer in part:
            result = layer(*inputs)
            inputs = result if isinstance(result, tuple) else (result,)
        return inputs

    size, kwargs = len(layers) // segments, {"preserve_rng_state": ctx.get("preserve_rng_state", True)} | kwargs
    for start in range(0, size * (segments - 1), size):
        args = recompute(run, layers[start : start + size], *args, **kwargs)
    args = run(layers[size * (segments - 1) :], *args)
    return args[0] if len(args) == 1 else args


def check_recompute_necessary(inputs: Any) -> None:
    """Nothing: `recompute` gives the parameters their gradients, whether or not an input wants one."""


@contextlib.contextmanager
def switch_rng_state_tracker(
    rng_state: Any, tracker: Any, numpy_state: Any = None, random_state: Any = None
) -> Iterator[None]:
    """A context in which the default generator, the named ones, and perhaps NumPy's and Python's, have these states."""
    outer = _generators()
    _set_generators((*rng_state[0], numpy_state or outer[2], random_state or outer[3], tracker))
    try:
        yield
    finally:
        _set_generators(outer)
