"""Transforms of an image's encoding, layout and scale of values."""

from __future__ import annotations

import enum
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._lib.data import jpeg
from proa._lib.data.images import _rgb, pillow
from proa.compat.mindspore.dataset._operation import Operation
from proa.compat.mindspore.dataset.transforms._generic import TypeCast, numpy_type
from proa.compat.mindspore.dataset.vision import _support

__all__ = [
    "Decode",
    "ToPIL",
    "ToNumpy",
    "ToTensor",
    "ToType",
    "HWC2CHW",
    "Rescale",
    "Normalize",
    "NormalizePad",
    "ConvertMode",
    "ConvertColor",
]

ToType = TypeCast


class Decode(Operation):
    """The bytes of an image file as RGB pixels."""

    _is_slow = True

    def __init__(self, to_pil: bool = False) -> None:
        self.to_pil = to_pil

    def _apply(self, value: Any) -> Any:
        open_image, data = pillow().open, _support.file_bytes(value)
        file = None if self.to_pil else jpeg.ordinary(data)
        if file and (pixels := file.part(0, 0, file.height, file.width)) is not None:
            return pixels
        try:
            image = open_image(io.BytesIO(data))
            image.load()
            image = image if image.mode == "RGB" else _rgb(image)
        except Exception as error:  # Decoders raise many kinds.
            raise RuntimeError(f"Decode: these {len(data):,} bytes are not a whole image file ({error}).") from error
        return image if self.to_pil else np.array(image)


class ToPIL(Operation):
    """An array as a PIL image."""

    def _apply(self, value: Any) -> Any:
        return _support.to_pil(value)


class ToNumpy(Operation):
    """A PIL image as an array."""

    def _apply(self, value: Any) -> np.ndarray:
        return np.array(value)


class HWC2CHW(Operation):
    """Moves the channels to the front."""

    _takes_stacks = _can_wait = _maps_levels = True

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        self._require(stack.ndim in (3, 4), f"expected an image [H, W, C] or [H, W], got the shape {stack.shape[1:]}")
        return stack if stack.ndim == 3 else np.ascontiguousarray(stack.transpose(0, 3, 1, 2))


class ToTensor(HWC2CHW):
    """An array [C, H, W] of the pixels divided by 255."""

    def __init__(self, output_type: Any = np.float32) -> None:
        self.output_type = numpy_type(output_type)

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        planes = super()._on_stack(stack[..., None] if stack.ndim == 3 else stack)
        wide: Any = np.float64 if self.output_type is np.float64 else np.float32
        return (planes.astype(wide, copy=False) / wide(255)).astype(self.output_type, copy=False)


class Rescale(Operation):
    """image * rescale + shift, in float32."""

    _takes_stacks = _can_wait = _maps_levels = True

    def __init__(self, rescale: float, shift: float) -> None:
        self.rescale, self.shift = np.float32(rescale), np.float32(shift)

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        result = stack.astype(np.float32, order="C")
        result *= self.rescale
        result += self.shift
        return result


class Normalize(Operation):
    """(image - mean) / std for each channel, in float32."""

    _takes_stacks = _can_wait = _maps_levels = True

    def __init__(self, mean: Sequence[float], std: Sequence[float], is_hwc: bool = True) -> None:
        self.mean, self.std = (np.array(each, np.float32).reshape(-1) for each in (mean, std))
        self.is_hwc = is_hwc
        self._require(len(self.mean) == len(self.std), f"mean {mean} and std {std} must be equally long")
        self._require(self.std.all(), f"std must not be zero, got {std}")

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        channels = stack.shape[-1 if self.is_hwc else -3] if stack.ndim > 3 else 1
        if stack.ndim < 3 or len(self.mean) not in (1, channels):
            raise RuntimeError(
                f"Normalize: {len(self.mean)} means do not fit an image of the shape {stack.shape[1:]} with "
                f"is_hwc={self.is_hwc}."
            )
        result = flat = stack.astype(np.float32, order="C")
        mean, std = self.mean[:, None, None], self.std[:, None, None]
        if self.is_hwc and len(self.mean) > 1:  # With whole rows, NumPy's inner loops are long.
            mean, std = np.tile(self.mean, stack.shape[-2]), np.tile(self.std, stack.shape[-2])
            flat = result.reshape(-1, len(mean))
        flat -= mean
        flat /= std
        return result


class NormalizePad(Normalize):
    """`Normalize`, with one more channel of zeros."""

    def __init__(
        self, mean: Sequence[float], std: Sequence[float], dtype: str = "float32", is_hwc: bool = True
    ) -> None:
        super().__init__(mean, std, is_hwc)
        self.dtype = dtype

    def _on_stack(self, stack: np.ndarray) -> np.ndarray:
        result, axis = super()._on_stack(stack), -1 if self.is_hwc else -3
        return np.concatenate([result, np.zeros_like(result.take([0], axis))], axis).astype(self.dtype)


_CONVERSIONS = """
    BGR2BGRA RGB2RGBA, BGRA2BGR RGBA2RGB, BGR2RGBA RGB2BGRA, RGBA2BGR BGRA2RGB, BGR2RGB RGB2BGR, BGRA2RGBA RGBA2BGRA,
    BGR2GRAY, RGB2GRAY, GRAY2BGR GRAY2RGB, GRAY2BGRA GRAY2RGBA, BGRA2GRAY, RGBA2GRAY
"""
ConvertMode = enum.IntEnum(  # type: ignore[misc]
    "ConvertMode",
    [(f"COLOR_{name}", number) for number, names in enumerate(_CONVERSIONS.split(",")) for name in names.split()],
    module=__name__,
)
ConvertMode.__doc__ = "From which channels to which."


class ConvertColor(Operation):
    """Reorders channels, adds or drops alpha, or converts to or from grey."""

    def __init__(self, convert_mode: Any) -> None:
        self._source, self._target = ConvertMode(convert_mode).name.removeprefix("COLOR_").split("2")

    def _apply(self, value: Any) -> np.ndarray:
        image = np.atleast_3d(value)
        count = 1 if self._source == "GRAY" else len(self._source)
        self._require(image.shape[2:] == (count,), f"the shape {image.shape} is not {self._source}")
        planes = dict(zip("RGB", [image[..., 0]] * 3) if count == 1 else zip(self._source, np.moveaxis(image, 2, 0)))
        planes.setdefault("A", np.full_like(planes["R"], 1 if image.dtype.kind == "f" else np.iinfo(image.dtype).max))
        if self._target != "GRAY":
            return np.stack([planes[name] for name in self._target], 2)
        grey = 0.299 * planes["R"] + 0.587 * planes["G"] + 0.114 * planes["B"]
        return (grey if image.dtype.kind == "f" else np.rint(grey)).astype(image.dtype)
