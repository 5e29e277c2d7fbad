"""The base of the transforms, and those that draw no random numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor, from_array
from proa._lib.data.images import pair
from proa._lib.unsupported import refuse_overrides
from proa.vision.transforms import functional as F
from proa.vision.transforms._pixels import elements, unpack

Keys = Sequence[str] | None


class Compose:
    """Transforms applied one after another."""

    def __init__(self, transforms: Sequence[Callable[[Any], Any]]) -> None:
        self.transforms = transforms

    def __call__(self, data: Any) -> Any:
        for transform in self.transforms:
            data = transform(data)
        return data

    def __repr__(self) -> str:
        return f"Compose({self.transforms!r})"


class BaseTransform:
    """A transform of an image, or of a tuple whose leading fields are of the kinds in `keys`.

    A subclass defines `_apply_image`, and `_apply_boxes`, `_apply_coords` or `_apply_mask` for those keys. What
    `_get_params` returns for the whole tuple is in `self.params` by then. Fields beyond the keys pass through.
    """

    params: Any = None

    def __init__(self, keys: Keys = None) -> None:
        refuse_overrides(self, "_apply_image", "_get_param _dynamic_get_param _dynamic_apply_image")
        self.keys = ("image",) if keys is None else keys
        if isinstance(keys, str) or not all(hasattr(self, f"_apply_{key}") for key in self.keys):
            kinds = [name.removeprefix("_apply_") for name in dir(self) if name.startswith("_apply_")]
            raise NotImplementedError(f"{type(self).__name__}: keys must be a tuple from {kinds}, got {keys!r}.")

    def _get_params(self, inputs: tuple[Any, ...]) -> Any:
        return None

    def _apply_image(self, image: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_image.")

    def __call__(self, inputs: Any) -> Any:
        fields = inputs if isinstance(inputs, tuple) else (inputs,)
        self.params = self._get_params(fields)
        outputs = [getattr(self, f"_apply_{key}")(field) for key, field in zip(self.keys, fields)]
        return outputs[0] if len(fields) == 1 else (*outputs, *fields[len(outputs) :])

    def __repr__(self) -> str:
        settings = [f"{name}={value!r}" for name, value in vars(self).items() if name not in ("keys", "params")]
        return f"{type(self).__name__}({', '.join(settings)})"


class ToTensor(BaseTransform):
    """`to_tensor` as a transform."""

    def __init__(self, data_format: str = "CHW", keys: Keys = None) -> None:
        super().__init__(keys)
        self.data_format = data_format

    def _apply_image(self, image: Any) -> Any:
        return F.to_tensor(image, self.data_format)


class Transpose(BaseTransform):
    """The axes in `order`, by default from [H, W, C] to [C, H, W]. A PIL image becomes an array."""

    def __init__(self, order: Sequence[int] = (2, 0, 1), keys: Keys = None) -> None:
        super().__init__(keys)
        self.order = order

    def _apply_image(self, image: Any) -> Any:
        if not isinstance(image, Tensor):
            return unpack("Transpose", image).transpose(self.order).copy()
        x = elements(image).transpose(list(self.order))
        return x if isinstance(x, Tensor) else from_array(x)


class Normalize(BaseTransform):
    """`normalize` as a transform. As in Paddle, one number stands for three, so a grey image gets three channels."""

    def __init__(
        self, mean: Any = 0.0, std: Any = 1.0, data_format: str = "CHW", to_rgb: bool = False, keys: Keys = None
    ) -> None:
        super().__init__(keys)
        self.mean, self.std = ([value] * 3 if np.ndim(value) == 0 else value for value in (mean, std))
        self.data_format, self.to_rgb = data_format, to_rgb

    def _apply_image(self, image: Any) -> Any:
        return F.normalize(image, self.mean, self.std, self.data_format, self.to_rgb)


class Resize(BaseTransform):
    """`resize` as a transform."""

    def __init__(self, size: Any, interpolation: str = "bilinear", keys: Keys = None) -> None:
        super().__init__(keys)
        pair("Resize", size)
        self.size, self.interpolation = size, interpolation

    def _apply_image(self, image: Any) -> Any:
        return F.resize(image, self.size, self.interpolation)


class CenterCrop(BaseTransform):
    """`center_crop` as a transform."""

    def __init__(self, size: Any, keys: Keys = None) -> None:
        super().__init__(keys)
        self.size = pair("CenterCrop", size)

    def _apply_image(self, image: Any) -> Any:
        return F.center_crop(image, self.size)


class Pad(BaseTransform):
    """`pad` as a transform."""

    def __init__(self, padding: Any, fill: Any = 0, padding_mode: str = "constant", keys: Keys = None) -> None:
        super().__init__(keys)
        self.padding, self.fill, self.padding_mode = padding, fill, padding_mode

    def _apply_image(self, image: Any) -> Any:
        return F.pad(image, self.padding, self.fill, self.padding_mode)


class Grayscale(BaseTransform):
    """`to_grayscale` as a transform."""

    def __init__(self, num_output_channels: int = 1, keys: Keys = None) -> None:
        super().__init__(keys)
        self.num_output_channels = num_output_channels

    def _apply_image(self, image: Any) -> Any:
        return F.to_grayscale(image, self.num_output_channels)
