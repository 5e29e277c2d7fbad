"""The forms of `data` and `embedding` that 1.6 put on `fluid` itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa import static
from proa._lib.mode import in_dynamic_mode
from proa.compat.fluid.layers._dense import embedding_v2 as embedding

__all__ = ["data", "embedding"]


def data(name: str, shape: Sequence[int | None], dtype: Any = "float32", lod_level: int = 0) -> static.Variable:
    """An input of exactly this shape, where None or -1 may vary. What is fed is checked against it."""
    if in_dynamic_mode():  # Programs that were ported to dygraph still declare inputs, and never use them.
        sizes = [-1 if size is None else size for size in shape]
        return static.Program().global_block().create_var(name, sizes, dtype, lod_level, None, True, is_data=True)
    return static.data(name, shape, dtype, lod_level)
