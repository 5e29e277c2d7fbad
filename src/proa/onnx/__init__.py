"""Export to ONNX. It needs the `onnx` package, which is imported at the first export."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from proa._extras import install_hint

__all__ = ["export"]


def export(
    layer: Any, path: Any, input_spec: Sequence[Any] | None = None, opset_version: int = 17, **configs: Any
) -> None:
    """Write a layer in evaluation mode, or a function, to `path`.onnx. Sizes of None become dynamic axes.

    `input_spec` and `output_spec` are as in `jit.save`. A call that ONNX cannot express is refused by name.
    """
    _writer("onnx.export").export(layer, path, input_spec, opset_version, configs)


def _export_eager(caller: str, function: Any, examples: Mapping[str, Any], path: str) -> None:
    """`export` for a function that only takes real tensors, at the shapes of its named `examples`."""
    _writer(caller).export_eager(caller, function, examples, path)


def _writer(caller: str) -> Any:
    try:
        from proa.onnx import _model
    except ModuleNotFoundError as error:
        if error.name != "onnx":
            raise
        raise ModuleNotFoundError(f"{caller} needs the onnx package. {install_hint('onnx')}", name="onnx") from None
    return _model
