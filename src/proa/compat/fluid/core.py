"""Names that fluid programs take from the native module."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from proa._engine.core.tensor import Tensor as VarBase
from proa._engine.ir import dtypes
from proa._lib.programs.scope import Entry, Scope
from proa.compat.fluid import _roles as op_proto_and_checker_maker
from proa.compat.fluid._lod_tensor import LoDTensor, LoDTensorArray
from proa.compat.fluid._predictor import (
    AnalysisConfig,
    AnalysisPredictor,
    NativeConfig,
    PaddleBuf,
    PaddleDType,
    PaddleTensor,
    ZeroCopyTensor,
    create_paddle_predictor,
    save_op_compatible_info,
)
from proa.compat.paddle.base.core import EOFException
from proa.device import CPUPlace, CUDAPinnedPlace, CUDAPlace, Place, cuda, is_compiled_with_cuda

__all__ = [
    "CPUPlace", "CUDAPlace", "CUDAPinnedPlace", "Place", "Scope", "LoDTensor", "LoDTensorArray", "Tensor", "VarBase",
    "VarDesc", "SelectedRows", "EOFException", "EnforceNotMet", "is_compiled_with_cuda", "is_compiled_with_mkldnn",
    "get_cuda_device_count", "AnalysisConfig", "AnalysisPredictor", "create_paddle_predictor", "PaddleTensor",
    "PaddleDType", "ZeroCopyTensor", "save_op_compatible_info", "NativeConfig", "PaddleBuf",
    "op_proto_and_checker_maker",
]  # fmt: skip

Tensor = LoDTensor
_Scope = Scope
_Kind = enum.Enum("_Kind", "LOD_TENSOR SELECTED_ROWS LOD_TENSOR_ARRAY FEED_MINIBATCH FETCH_LIST STEP_SCOPES READER RAW")
_DTYPES = {
    "BOOL": "bool", "INT16": "int16", "INT32": "int32", "INT64": "int64", "FP16": "float16", "FP32": "float32",
    "FP64": "float64", "UINT8": "uint8", "INT8": "int8",
}  # fmt: skip


class VarDesc:
    """Holds `VarType`: the dtypes, which are proa's own, and the kinds of variable."""

    VarType = SimpleNamespace(**{key: dtypes.as_dtype(name) for key, name in _DTYPES.items()}, **_Kind.__members__)


class EnforceNotMet(RuntimeError):
    """A check of the engine failed."""


class SelectedRows:
    """Some `rows` of a table of `height`, with their values in `get_tensor()`."""

    def __init__(self, rows: Sequence[int] = (), height: int = 0) -> None:
        self._rows, self._height = list(rows), height
        self._values: Any = LoDTensor()

    def get_tensor(self) -> Any:
        """The values, one for each of `rows`."""
        return self._values

    def rows(self) -> list[int]:
        """Which rows it holds."""
        return list(self._rows)

    def set_rows(self, rows: Sequence[int]) -> None:
        """Say which rows it holds."""
        self._rows = list(rows)

    def height(self) -> int:
        """The rows of the whole table."""
        return self._height

    def set_height(self, height: int) -> None:
        """Set the rows of the whole table."""
        self._height = height


def _selected_rows(entry: Entry) -> SelectedRows:
    """The entry as rows of a table."""
    found: SelectedRows = vars(entry).setdefault("_selected_rows", SelectedRows())
    found._values = entry
    return found


def _dims(entry: Entry) -> list[int]:
    """The sizes of the axes, which are [0] until it has a value."""
    return entry.shape() if entry._is_initialized() else [0]


Entry._get_dims = _dims  # type: ignore[assignment]
Entry.get_selected_rows = _selected_rows  # type: ignore[attr-defined]


def is_compiled_with_mkldnn() -> bool:
    """False."""
    return False


def get_cuda_device_count() -> int:
    """How many GPUs can be used."""
    return cuda.device_count()
