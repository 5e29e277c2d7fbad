"""Makes tables of offsets as a plan runs, where they depend on its sizes."""

from __future__ import annotations

from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.backends.cpu.codegen.jit import generated


@generated
def repeat_offsets() -> Builder:
    """Adds an outer axis of `size` and `stride` to the `filled` offsets of a table, which lie `step` words apart."""
    code = Builder()
    out, (step, filled, size, stride) = code.pointer("out"), code.integers("step filled size stride")
    with code.when(code.integer("begins").ne(0)):
        for index in code.range(size):
            out[index * step] = index * stride
    with code.when(code.integer("begins").eq(0)):
        for index in code.range(1, size):
            for inner in code.range(filled):
                out[(index * filled + inner) * step] = out[inner * step] + index * stride
    return code
