"""Runs programs."""

from __future__ import annotations

import itertools
import weakref
from typing import Any

import numpy as np

from proa import static
from proa._engine.core.single import convertible
from proa._engine.core.tensor import from_array
from proa._lib.trees import listed, mapped
from proa.compat.fluid import _lod_tensor, _parallel
from proa.compat.fluid.compiler import CompiledProgram
from proa.static import Program, Scope, default_main_program, global_scope, scope_guard

__all__ = ["Executor", "ParallelExecutor", "global_scope", "scope_guard", "as_numpy"]


def as_numpy(tensor: Any) -> Any:
    """The array of a `LoDTensor`, or those of a list of them."""
    return list(map(as_numpy, tensor)) if isinstance(tensor, list) else np.array(tensor)


def _merged(parts: list[Any]) -> Any:
    """The results of all places as one."""
    if isinstance(parts[0], list):
        return _lod_tensor.LoDTensorArray(_merged(list(entries)) for entries in zip(*parts))
    lengths = [list(itertools.chain(*level)) for level in zip(*(part.recursive_sequence_lengths() for part in parts))]
    return _lod_tensor.holding(np.concatenate(as_numpy(parts)), _lod_tensor._offsets(lengths))


def _start_histograms(program: Any, scope: Scope) -> None:
    """`auc` counts from nothing if its state is absent or empty, as after `load` without the startup program."""
    for variable in getattr(program, "_histograms", ()):
        if variable in program._variables and not (scope._has(variable.name) and scope._read(variable.name).size):
            scope._store(variable.name, from_array(np.zeros(variable.shape, np.int64)))


def _in_program(program: Program, item: Any) -> Any:
    """1.8 fetches by name, so a variable of one program may stand for its namesake in another."""
    is_foreign = isinstance(item, static.Variable) and not item.persistable and item not in program._variables
    return program.global_block().vars.get(item.name, item) if is_foreign else item


class Executor(static.Executor):
    """Runs programs, with fluid's loaders, LoD tensors and places."""

    def __init__(self, place: Any = None) -> None:
        super().__init__(place)
        self._replicated: weakref.WeakKeyDictionary[Any, _parallel.Replicated] = weakref.WeakKeyDictionary()

    def run(  # type: ignore[override]
        self, program: Any = None, feed: Any = None, fetch_list: Any = None, feed_var_name: str = "feed",
        fetch_var_name: str = "fetch", scope: Scope | None = None, return_numpy: bool = True,
        use_program_cache: bool = False, return_merged: bool = True, use_prune: bool = False,
    ) -> list[Any]:  # fmt: skip
        """Run `program` and return `fetch_list`, as arrays or `LoDTensor`. `feed` may be a dict for each place."""
        given: Any = default_main_program() if program is None else program
        program, places = getattr(given, "_program", given), getattr(given, "_places", None)
        feeds = list(feed) if isinstance(feed, list | tuple) else [feed or {}]
        if places and len(places) > 1 and not isinstance(feed, list | tuple):
            feeds = _parallel.divided(program, feeds[0], len(places))
        for reader in getattr(program, "_readers", ()):
            if not all(variable.name in feeds[0] for variable in reader._variables):
                feeds = [read | own for read, own in zip(reader._next_feeds(len(feeds)), feeds)]
        _start_histograms(program, scope or global_scope())
        if isinstance(program, Program):
            fetch_list = mapped(lambda item: _in_program(program, item), fetch_list)
        if len(feeds) > len(places or [None]):
            raise ValueError(f"Executor.run: got {len(feeds)} feeds for {len(places or [None])} places.")
        if len(feeds) == 1 and (return_merged or not places):
            results = super().run(
                program, feeds[0], fetch_list, scope=scope, return_numpy=return_numpy, use_prune=use_prune
            )
            if return_numpy:
                return list(map(convertible, results))
            return list(map(_lod_tensor.fetched, results))
        if use_prune:
            raise NotImplementedError("Executor.run: use_prune is not supported on several places.")
        if (replicated := self._replicated.get(given)) is None or replicated.version != program._version:
            replicated = self._replicated[given] = _parallel.Replicated(program)
        found = replicated.run(self, feeds, listed(fetch_list), scope or global_scope(), given._averages)
        results = [list(map(_lod_tensor.fetched, parts)) for parts in found]
        results = list(map(_merged, results)) if return_merged else results
        return mapped(convertible, as_numpy(results)) if return_numpy else results


class ParallelExecutor:
    """An `Executor` bound to `CompiledProgram(main_program).with_data_parallel(...)`."""

    def __init__(
        self, use_cuda: bool, loss_name: str | None = None, main_program: Program | None = None,
        share_vars_from: ParallelExecutor | None = None, exec_strategy: Any = None, build_strategy: Any = None,
        num_trainers: int = 1, trainer_id: int = 0, scope: Scope | None = None,
    ) -> None:  # fmt: skip
        if num_trainers != 1:
            raise NotImplementedError("ParallelExecutor: num_trainers must be 1.")
        places = static.cuda_places() if use_cuda else static.cpu_places()
        self._scope: Scope = scope or (share_vars_from._scope if share_vars_from else global_scope())
        self._executor, self.device_count = Executor(places[0]), len(places)
        self._compiled = CompiledProgram(main_program or default_main_program()).with_data_parallel(
            loss_name, build_strategy, exec_strategy, places=places
        )

    def run(self, fetch_list: Any, feed: Any = None, feed_dict: Any = None, return_numpy: bool = True) -> list[Any]:
        """One run on all places."""
        feed = feed_dict if feed is None else feed
        return self._executor.run(self._compiled, feed, fetch_list, scope=self._scope, return_numpy=return_numpy)

    def drop_local_exe_scopes(self) -> None:
        """Has no effect: a run leaves nothing behind."""
