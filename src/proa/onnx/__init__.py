"""Export to ONNX. It needs the `onnx` package, which is imported at the first export."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from proa._lib.onnx.loading import writer as _writer

__all__ = ["export"]


def export(
    layer: Any, path: Any, input_spec: Sequence[Any] | None = None, opset_version: int = 17, **configs: Any
) -> None:
    """Write a layer in evaluation mode, or a function, to `path`.onnx. Sizes of None become dynamic axes.

    `input_spec` and `output_spec` are as in `jit.save`. A call that ONNX cannot express is refused by name.
    """
    _writer("onnx.export").export(layer, path, input_spec, opset_version, configs)
