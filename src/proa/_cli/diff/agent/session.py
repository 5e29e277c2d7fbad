"""One side's view of a run. The recorder keeps what it meets, and the judge holds its own against that."""

from __future__ import annotations

import collections
import json
import math
import multiprocessing
import os
import signal
import sys
from typing import Any, NamedTuple, NoReturn

from . import recording
from .measures import DRIFT, GRADIENT, SMALLEST_HALF, TOLERANCES, VALUE, gap_between
from .overlay import Overlay
from .recording import Array
from .sites import Site

_PREDICTIONS = 1000  # for each step that is asked for, so that a script which never trains ends too


class Place(NamedTuple):
    """A layer, a call or an optimizer, as the report names it."""

    name: str
    kind: str  # its class, or the function
    site: Site


class Session:
    is_second = False

    def __init__(self, steps: int, overlay: Overlay) -> None:
        self.steps, self.overlay, self.step, self.process = steps, overlay, 1, os.getpid()
        self.framework = self.release = ""
        self.drifts = False  # whether some results go on from this side's own values
        self.notes: set[str] = set()
        self.watched: set[str] = set()
        self.sites: dict[str, dict[str, Any]] = collections.defaultdict(dict)  # of each step, with what is called there
        self._counts: dict[str, int] = collections.Counter()
        overlay.install()

    def key(self, name: str) -> str:
        """A name for the next time in this step that `name` comes."""
        name = f"{self.step} {name}"
        self._counts[name] += 1
        return f"{name} {self._counts[name]}"

    def meet(self, key: str, array: Array, is_needed: bool = True) -> Array | None:
        """What the first side had here, on the second. What `is_needed` there is kept whole, however large."""
        raise NotImplementedError

    def recorded(self, key: str) -> Array | None:
        """What the first side will have here."""
        return None

    def compare(self, place: Place, what: str, theirs: Array, ours: Array, kind: str = VALUE, **more: Any) -> bool:
        """Whether they agree. `floor` is a size below which an array is noise; the rest goes into the report."""
        raise NotImplementedError

    def agree_on(self, key: str, place: Place, what: str, items: list[str]) -> None:
        raise NotImplementedError

    def visit(self, place: Place) -> None:
        self.sites[str(self.step)].setdefault(place.site.key, [place.kind, place.site.text])

    def note_loss(self, theirs: Array, ours: Array) -> None:
        pass

    def note_prediction(self) -> None:
        """A layer has run without gradients."""

    def end_step(self) -> None:
        if self.step == self.steps:
            self.step += 1
            self.stop()
        self.step += 1

    def _close(self, has_failed: bool) -> None:
        raise NotImplementedError

    def finish(self, has_failed: bool = False) -> None:
        if os.getpid() == self.process:
            self.process = 0  # Nothing is watched from here on.
            with self.overlay.lifted():
                self._close(has_failed)
                self.overlay.empty()

    def fail(self) -> None:
        self.finish(True)

    def stop(self, status: int = 0) -> NoReturn:
        """No handler of the script's may run: one might save a model, or go on training."""
        if sys.platform != "win32":
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # Paddle's raises when a worker ends.
        for child in multiprocessing.active_children():
            child.kill()
        self.finish(bool(status))
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    def refuse(self, reason: str) -> NoReturn:
        print(f"proa diff: {reason}", file=sys.stderr)
        self.stop(2)


class Recorder(Session):
    def __init__(self, path: str, steps: int, overlay: Overlay) -> None:
        self._writer = recording.Writer(path)
        self._lists: dict[str, list[str]] = {}
        self._last, self._predictions = "", 0
        super().__init__(steps, overlay)

    def meet(self, key: str, array: Array, is_needed: bool = True) -> None:
        if not is_needed and array.elements.size > recording.MAX_ELEMENTS:
            array = array.sampled()
        self._writer.put(key, array)
        is_full = self._writer.nbytes > recording.MAX_BYTES
        if is_full or self._predictions > _PREDICTIONS * self.steps:
            limit = f"{recording.MAX_BYTES >> 30} GiB" if is_full else "layers that run without gradients"
            self._last = key
            self.notes.add(f"The recording ends in step {self.step}, at its limit of {limit}.")
            self.stop()

    def note_prediction(self) -> None:
        self._predictions += 1

    def agree_on(self, key: str, place: Place, what: str, items: list[str]) -> None:
        self._lists[key] = items

    def _close(self, has_failed: bool) -> None:
        if has_failed:
            self._writer.discard()
            return
        facts = {
            "release": self.release,
            "framework": self.framework,
            "steps": self.steps,
            "done": self.step - 1,
            "last": self._last,
        }
        lists = {"notes": sorted(self.notes), "watched": sorted(self.watched), "lists": self._lists}
        self._writer.close({**facts, **lists, "sites": self.sites})


class Judge(Session):
    """It goes on after a difference, from the other side's values, so that a plot has every step."""

    is_second = True

    def __init__(self, path: str, verdict: str, overlay: Overlay) -> None:
        self._reader, self._verdict = recording.Reader(path), verdict
        self._facts = self._reader.facts
        self._theirs = set(self._facts["watched"])
        self._first: dict[str, Any] | None = None
        self._errors: dict[str, dict[str, float]] = {VALUE: {}, GRADIENT: {}}
        self._worst: dict[str, dict[str, Any]] = {}
        self._losses: dict[int, list[float | None]] = {}
        self._narrowest = "float64"
        super().__init__(self._facts["steps"], overlay)
        self.notes.update(self._facts["notes"])

    def meet(self, key: str, array: Array, is_needed: bool = True) -> Array | None:
        if key == self._facts["last"]:
            self.stop()
        found = self.recorded(key)
        if found is not None and not found.is_whole:
            self.drifts = True
            self.notes.add(f"Results of more than {recording.MAX_ELEMENTS:,} elements were compared by a sample.")
        for dtype in array.dtype, array.dtype if found is None else found.dtype:
            if TOLERANCES.get(dtype, (0,)) > TOLERANCES[self._narrowest]:
                self._narrowest = dtype
        return found

    def recorded(self, key: str) -> Array | None:
        try:
            return self._reader.get(key)
        except ValueError as error:
            self.refuse(str(error))

    def _differ(self, place: Place, what: str, **more: Any) -> None:
        if self._first is None:
            where = {"step": self.step, "name": place.name, "kind": place.kind, "site": place.site.text}
            self._first = {**where, "what": what, **more}

    def compare(self, place: Place, what: str, theirs: Array, ours: Array, kind: str = VALUE, **more: Any) -> bool:
        floor, group = more.pop("floor", 0.0), more.pop("group", "outputs")
        if (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
            forms = [f"{array.dtype}{list(array.shape)}" for array in (theirs, ours)]
            self._differ(place, f"the shape or dtype of {what}", theirs=forms[0], ours=forms[1], **more)
            self.stop()
        gap = gap_between(theirs, ours, kind, max(floor, SMALLEST_HALF) if self._narrowest == "float16" else floor)
        # A float32 result may have come through 16 bits.
        dtype = ours.dtype if ours.dtype in ("float64", "complex128") and group == "outputs" else self._narrowest
        allowed = TOLERANCES.get(dtype, TOLERANCES["float64"])[kind == GRADIENT]
        allowed *= DRIFT if self.drifts and dtype in ("float32", "float64") else 1
        errors, worst = self._errors[kind], self._worst.setdefault(group, {"count": 0, "error": 0.0, "name": ""})
        errors[place.name] = max(errors.get(place.name, 0.0), min(gap.error, 1e9))
        worst["count"] += 1
        if gap.error > worst["error"]:
            worst.update(error=min(gap.error, 1e9), name=place.name)
        if gap.error > allowed:
            found = {"index": gap.place, "theirs": gap.theirs, "ours": gap.ours, "allowed": allowed}
            self._differ(place, what, error=gap.error if gap.error < float("inf") else None, **found, **more)
        return gap.error <= allowed

    def agree_on(self, key: str, place: Place, what: str, items: list[str]) -> None:
        theirs = self._facts["lists"].get(key, items)
        if sorted(theirs) != sorted(items):
            only = [sorted(set(a) - set(b)) or ["nothing more"] for a, b in ((theirs, items), (items, theirs))]
            self._differ(place, what, theirs=", ".join(only[0][:4]), ours=", ".join(only[1][:4]))
            self.stop()

    def _take_another_path(self, kind: str, text: str, theirs: str, ours: str) -> None:
        self._differ(Place(kind, kind, Site("", text)), "the path through the script", theirs=theirs, ours=ours)

    def visit(self, place: Place) -> None:
        super().visit(place)
        if place.kind in self._theirs and place.site.key not in self._facts["sites"].get(str(self.step), ()):
            self._take_another_path(place.kind, place.site.text, "does not come here in this step", "comes here")
            self.stop()

    def _check_path(self) -> None:
        for key, (kind, text) in self._facts["sites"].get(str(self.step), {}).items():
            if kind in self.watched and key not in self.sites[str(self.step)]:
                self._take_another_path(kind, text, "comes here", "does not come here in this step")

    def note_loss(self, theirs: Array, ours: Array) -> None:
        self._losses[self.step] = [
            n if math.isfinite(n) else None for n in (float(x.elements.sum()) for x in (theirs, ours))
        ]

    def end_step(self) -> None:
        self._check_path()
        super().end_step()

    def _close(self, has_failed: bool) -> None:
        if not has_failed and not self._facts["last"] and self.step <= self.steps:
            self._check_path()
            if self.step - 1 != self._facts["done"]:
                counts = [f"ends after {count} steps" for count in (self._facts["done"], self.step - 1)]
                self._take_another_path("the script", "", *counts)
        theirs, ours = (".".join(name.split(".")[:2]) for name in (self._facts["release"], self.release))
        if self._first and theirs != ours:
            self.notes.add(f"proa followed {ours}. For the other side's rules, add --options '--as {theirs}'.")
        verdict = {
            "against": self._facts["framework"], "steps": min(self.step - 1, self.steps), "difference": self._first,
            "compared": self._worst, "notes": sorted(self.notes), "errors": self._errors,
            "losses": [[step, *pair] for step, pair in self._losses.items()],
        }  # fmt: skip
        with open(self._verdict, "w") as file:
            json.dump(verdict, file)
