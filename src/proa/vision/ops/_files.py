"""Image files as tensors."""

from __future__ import annotations

import io

import numpy as np

from proa._engine.core.tensor import Tensor, from_array, read
from proa._engine.ir import dtypes
from proa._engine.ir.errors import DTypeError
from proa._lib.data.images import pillow
from proa._lib.ops.support import check_choice

_MODES = {"unchanged": None, "gray": "L", "rgb": "RGB"}


def read_file(filename: str, name: str | None = None) -> Tensor:
    """The bytes of a file, as a uint8 vector."""
    return from_array(np.fromfile(filename, np.uint8))


def decode_jpeg(x: Tensor, mode: str = "unchanged", name: str | None = None) -> Tensor:
    """The uint8 image [C, H, W] in the JPEG bytes `x`, "unchanged", in "gray" or in "rgb"."""
    check_choice("decode_jpeg", "mode", mode, _MODES)
    if x.dtype is not dtypes.uint8 or x.ndim != 1:
        raise DTypeError(f"decode_jpeg: expected a vector of uint8, got {x.dtype.name}{x.shape}.")
    try:
        with pillow().open(io.BytesIO(read(x).tobytes()), formats=["JPEG"]) as image:
            pixels = np.atleast_3d(image.convert(_MODES[mode]))
    except OSError as error:
        raise ValueError(f"decode_jpeg: the {x.size} bytes are not a whole JPEG image.") from error
    return from_array(np.moveaxis(pixels, -1, 0))
