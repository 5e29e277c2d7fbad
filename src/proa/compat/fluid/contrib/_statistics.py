"""Figures about a program."""

from __future__ import annotations

import math

from proa.static import Program


def memory_usage(program: Program, batch_size: int) -> tuple[float, float, str]:
    """1.8's estimate of the least and the most memory, from the results of all calls, and its unit. proa needs less."""
    if not isinstance(program, Program):
        raise TypeError(f"memory_usage: expected a Program, got {type(program).__name__}.")
    if batch_size <= 0:
        raise ValueError(f"memory_usage: batch_size must be positive, got {batch_size}.")
    made = {variable for op in program.global_block().ops for variable in op.outputs}
    total = sum(math.prod(batch_size if n < 0 else n for n in each.shape) * each.dtype.itemsize for each in made)
    power = (total > 1024) + (total > 1024**2)
    return total * 1.05 / 1024**power, total * 1.1 / 1024**power, ("B", "KB", "MB")[power]
