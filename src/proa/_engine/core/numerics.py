"""The check for NaN and infinity. While it is on, each op runs as it is recorded, and its results are read."""

from __future__ import annotations

import contextlib
import linecache
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any

import numpy as np

from proa._engine.core.autograd import tape
from proa._engine.core.autograd.partial import dense
from proa._engine.core.recorder import Recorder, peek, state, watch
from proa._engine.core.tensor import zeros_like
from proa._engine.core.value import Value, user_site
from proa._engine.ir import settings
from proa._engine.ir.errors import NonFiniteError
from proa._engine.ir.graph import Op, Site

FLAG = "FLAGS_check_nan_inf"
TRUE, FALSE = ("1", "true", "True", "TRUE"), ("0", "false", "False", "FALSE")

active = False

_PUBLIC_NAMES = {"weights": "attention", "batch_norm_training": "batch_norm", "distance_loss": "mse_loss"}


class _Local(threading.local):
    in_rule = False  # of a gradient, which is checked as a whole
    in_backward = False
    expects_overflow = False  # from scaling a loss until its scaler has dealt with the gradients


local = _Local()


class Origin(Site):
    """A line of the user's program, with the layers that were being called there, innermost first."""

    layers: list[Any]

    def describe(self) -> str:
        text = f"\n  at {self}: {linecache.getline(self.file, self.line).strip()}".removesuffix(": ")
        if not self.layers:
            return text
        inner, outer = self.layers[0], self.layers[-1]
        paths = [f"{type(outer).__name__}.{path}, " for path, layer in outer.named_sublayers() if layer is inner]
        return f"\n  in layer {inner.full_name()} ({''.join(paths)}a {type(inner).__name__}){text}"


def origin() -> Origin:
    found = Origin(*(user_site() or ("<unknown>", 0)))
    found.layers = []
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if frame.f_code.co_qualname == "Layer.__call__" and frame.f_globals["__name__"].startswith("proa."):
            found.layers.append(frame.f_locals["self"])
        frame = frame.f_back
    return found


def switch(on: bool) -> None:
    """Turn the check on or off for the whole process."""
    global active
    if on != active:
        watch(_check if on else None)
        (tape.watchers.append if on else tape.watchers.remove)(_note_origin)
        active = on


def _note_origin(node: tape.TapeNode) -> None:
    node.site = origin()


def _has(test: Callable[[np.ndarray], Any], value: Value) -> bool:
    with np.errstate(all="ignore"):
        return value.spec.dtype.is_float and bool(test(peek(value)).any())


def _not_finite(array: np.ndarray) -> Any:
    return ~np.isfinite(array)


def _first_fault(results: Sequence[Value], inputs: Sequence[Value]) -> tuple[int, str] | None:
    """The place and kind of the first result that holds what no input did. An infinity may be a mask, and pass on."""
    bad = [(index, value) for index, value in enumerate(results) if _has(_not_finite, value)]
    if not bad or any(_has(np.isnan, value) for value in inputs):
        return None
    are_finite = not any(_has(np.isinf, value) for value in inputs)
    for index, value in bad:
        if _has(np.isnan, value):
            if are_finite or not local.expects_overflow:
                return index, "NaN from finite inputs" if are_finite else "NaN from infinite inputs"
        elif are_finite:
            return index, "infinity from finite inputs"
    return None


def _name(op: Op) -> str:
    given = op.attrs.get("name") or op.attrs.get("options", [None])[0]  # where one composite serves several functions
    return given if isinstance(given, str) else _PUBLIC_NAMES.get(op.name, op.name)


def _error(what: str, fault: tuple[int, str], results: Sequence[Value], site: Site | None) -> NonFiniteError:
    index, kind = fault
    with np.errstate(all="ignore"):
        count, spec = int(_not_finite(peek(results[index])).sum()), results[index].spec
    where = site.describe() if isinstance(site, Origin) else ""
    return NonFiniteError(f"{what} made {kind}, in {count} of the {spec.size} elements of {spec}{where}", index)


def _check(op: Op, values: Sequence[Value], results: Sequence[Value]) -> None:
    is_exempt = op.kind == "view" or local.in_rule or (local.in_backward and local.expects_overflow)
    if not is_exempt and (fault := _first_fault(results, values)):
        raise _error(_name(op), fault, results, origin())


@contextlib.contextmanager
def marked(name: str) -> Iterator[None]:
    """A context in which this thread's mark `name` is set."""
    outer = getattr(local, name)
    try:
        setattr(local, name, True)
        yield
    finally:
        setattr(local, name, outer)


def checked_gradients(rule: Callable[[Any, Any], Sequence[Any]], node: Any, grad: Any) -> Sequence[Any]:
    """`rule(node, grad)`, checked as a whole: its steps may make what it then masks, or what nothing asks for."""
    if type(state.recorder) is not Recorder or node.op is None or local.in_rule:
        return rule(node, grad)

    def wanted(shares: Sequence[Any]) -> list[Value]:
        return [dense(s)._value for s, parent in zip(shares, node.parents) if s is not None and parent is not None]

    def each(function: Callable[[Any], Any]) -> Any:
        return {i: function(part) for i, part in grad.items()} if isinstance(grad, dict) else function(grad)

    with marked("in_rule"):
        shares = rule(node, grad)
        results, parts = wanted(shares), grad.values() if isinstance(grad, dict) else [grad]
        fault = _first_fault(results, [*(dense(part)._value for part in parts), *(node.saved or ())])
        if fault and local.expects_overflow:
            # What a smaller scale would cure is the scaler's business. A pole is there even at the scale 0.
            at_zero = wanted(rule(node, each(lambda part: zeros_like(dense(part))))) if type(node.op) is Op else []
            fault = fault if any(_has(_not_finite, value) for value in at_zero) else None
        if fault:
            name = _name(node.op) if type(node.op) is Op else node.op.name
            raise _error(f"The gradient of {name}", fault, results, node.site)
    return shares


switch(settings.choice(FLAG, *FALSE, *TRUE) in TRUE)
