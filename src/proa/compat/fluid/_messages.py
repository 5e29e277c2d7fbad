"""Of `proto.framework_pb2`, the message with which scripts read the head of a saved variable."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from proa._lib.files import wire
from proa.compat.fluid.core import VarDesc

__all__ = ["VarType"]


class _Number(int):
    """The number of a type in files. It also equals that member of `core.VarDesc.VarType`."""

    def __eq__(self, other: object) -> bool:
        return int(self) == other or (other is not None and other is _MEMBERS.get(self))

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__


class TensorDesc:
    """The number of a dtype, and a shape."""

    def __init__(self, data_type: int = 0, dims: Iterable[int] = ()) -> None:
        self.data_type, self.dims = _Number(data_type), list(dims)

    def ParseFromString(self, serialized: bytes) -> int:
        """Take both from these bytes, and return how many there are."""
        message = wire.Message(serialized)
        self.data_type, self.dims = _Number(message.integer(1)), message.integers(2)
        return len(serialized)

    def SerializeToString(self) -> bytes:
        """The bytes that stand in a file."""
        return wire.integer_fields(1, [self.data_type]) + wire.integer_fields(2, self.dims)


class VarType:
    """The numbers of dtypes and of the kinds of variable."""

    TensorDesc = TensorDesc
    BOOL, INT16, INT32, INT64, FP16, FP32, FP64 = map(_Number, range(7))
    LOD_TENSOR, SELECTED_ROWS, FEED_MINIBATCH, FETCH_LIST, STEP_SCOPES = map(_Number, range(7, 12))
    LOD_TENSOR_ARRAY, READER, RAW, UINT8, INT8 = map(_Number, (13, 15, 17, 20, 21))


_MEMBERS: dict[int, Any] = {int(getattr(VarType, name)): member for name, member in vars(VarDesc.VarType).items()}
