"""Cutting a program down to what inference needs."""

from __future__ import annotations

from typing import Any

from proa._lib.programs.files import check_options, modes_of
from proa._lib.programs.program import Program
from proa._lib.programs.replay import _needed
from proa._lib.trees import listed


def normalize_program(program: Program, feed_vars: Any, fetch_vars: Any, **kwargs: Any) -> Program:
    """A clone for testing that has only the calls between `feed_vars` and `fetch_vars`."""
    check_options("normalize_program", kwargs, ["skip_prune_program"])
    if not isinstance(program, Program):
        raise TypeError(f"normalize_program: expected a Program, got {type(program).__name__}.")
    feeds, fetches, clone = listed(feed_vars), listed(fetch_vars), program.clone(for_test=True)
    modes_of("normalize_program", program, feeds, fetches)  # for its checks
    if not kwargs.get("skip_prune_program"):
        block = clone.global_block()
        needed = _needed(block.ops, fetches, {variable._key for variable in feeds}, False)
        block.ops[:] = [op for op in block.ops if op in needed]
    return clone
