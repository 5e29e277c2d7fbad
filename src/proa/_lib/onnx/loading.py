"""Imports the writer, which needs an optional package."""

from __future__ import annotations

from typing import Any

from proa._engine.extras import install_hint


def writer(caller: str) -> Any:
    try:
        from proa._lib.onnx import model
    except ModuleNotFoundError as error:
        if error.name != "onnx":
            raise
        raise ModuleNotFoundError(f"{caller} needs the onnx package. {install_hint('onnx')}", name="onnx") from None
    return model
