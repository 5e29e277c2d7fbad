"""Tables that are read by index."""

from __future__ import annotations

from typing import Any

from proa._engine.core.primitives.elementwise import astype, masked
from proa._engine.ir import dtypes
from proa._lib.ops.support import check_choice
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.common.initializer import initializer
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn._operators import has_replacement, operator
from proa.compat.mindspore.nn.layer._basic import positive
from proa.compat.mindspore.nn.layer._math import clip_by_norm
from proa.nn import functional

__all__ = ["Embedding", "EmbeddingLookup"]


class Embedding(Cell):
    """The rows of `embedding_table` with the given ids. The row `padding_idx` starts as zeros, and trains."""

    gather, reshape, expand, get_shp = map(operator, ("Gather", "Reshape", "ExpandDims", "Shape"))
    _replaceable = ("gather",)

    def __init__(
        self, vocab_size: int, embedding_size: int, use_one_hot: bool = False, embedding_table: Any = "normal",
        dtype: Any = mstype.float32, padding_idx: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, vocab_size=vocab_size, embedding_size=embedding_size)
        self.use_one_hot, self.dtype, self.padding_idx = use_one_hot, dtype, padding_idx
        # As in the original, `dtype` is only that of the one-hot rows, which a lookup does without.
        self.embedding_table = Parameter(initializer(embedding_table, (vocab_size, embedding_size)), "embedding_table")
        if padding_idx is not None:
            if not 0 <= padding_idx < vocab_size:
                raise ValueError(f"Embedding: padding_idx must be in [0, {vocab_size}), got {padding_idx}.")
            self.embedding_table[padding_idx] = 0

    def construct(self, ids: Tensor) -> Tensor:
        if self._holds_operators and has_replacement(self) and not self.use_one_hot:
            return self.gather(self.embedding_table, ids.reshape(-1), 0).reshape(*ids.shape, self.embedding_size)
        return shell(functional.embedding(ids._tensor, self.embedding_table._tensor))

    def extend_repr(self) -> str:
        return f"vocab_size={self.vocab_size}, embedding_size={self.embedding_size}, padding_idx={self.padding_idx}"


class EmbeddingLookup(Cell):
    """`Embedding` whose rows are cut to `max_norm`. With the target "CPU", an id outside the table gives zeros."""

    BATCH_SLICE, FIELD_SLICE = "batch_slice", "field_slice"
    TABLE_ROW_SLICE, TABLE_COLUMN_SLICE = "table_row_slice", "table_column_slice"

    def __init__(
        self, vocab_size: int, embedding_size: int, param_init: Any = "normal", target: str = "CPU",
        slice_mode: str = "batch_slice", manual_shapes: Any = None, max_norm: float | None = None, sparse: bool = True,
        dtype: Any = mstype.float32, *, vocab_cache_size: int = 0,
    ) -> None:  # fmt: skip
        super().__init__()
        positive(self, vocab_size=vocab_size, embedding_size=embedding_size)
        check_choice("EmbeddingLookup", "target", target, ("CPU", "DEVICE"))
        self.target, self.max_norm, self.sparse = target, max_norm, sparse
        table = initializer(param_init, (vocab_size, embedding_size), dtype)
        self.embedding_table = Parameter(table, "embedding_table")

    def construct(self, indices: Tensor) -> Tensor:
        ids, table = indices._tensor, self.embedding_table._tensor
        if self.target == "CPU":
            is_known = (ids >= 0) & (ids < self.vocab_size)
            rows = functional.embedding(astype(ids, dtypes.int64) * astype(is_known, dtypes.int64), table)
            rows = masked(is_known.unsqueeze(-1), rows)
        else:
            rows = functional.embedding(ids, table)
        return shell(rows if self.max_norm is None else clip_by_norm(rows, self.max_norm, axis=-1))
