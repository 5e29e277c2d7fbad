"""MNIST's IDX files."""

from __future__ import annotations

import math
import re
import struct
from pathlib import Path

import numpy as np

from proa._lib.data.files import Remote, reading


def find(folder: Path, remote: Remote) -> Path | None:
    """The file under any name that browsers and unpacking tools give it, such as train-images.idx3-ubyte."""
    pattern = re.compile("[-._]".join(remote.name.removesuffix(".gz").split("-")) + r"(\.gz)?", re.IGNORECASE)
    for path in sorted(folder.glob("*"), reverse=True):
        if pattern.fullmatch(path.name) and (found := path if path.is_file() else find(path, remote)):
            return found
    return None


def read_idx(path: Path, kind: str, ndim: int) -> np.ndarray:
    with reading(path) as file:
        header = file.read(4 + 4 * ndim)
        if len(header) < 4 + 4 * ndim or header[:4] != bytes([0, 0, 8, ndim]):
            raise ValueError(f"it is not an IDX file of {kind} in unsigned bytes")
        shape, body = struct.unpack(f">{ndim}I", header[4:]), file.read()
        if not body or len(body) != math.prod(shape):
            raise ValueError(f"its header gives the shape {list(shape)}, but {len(body)} bytes follow")
    return np.frombuffer(body, np.uint8).reshape(shape)
