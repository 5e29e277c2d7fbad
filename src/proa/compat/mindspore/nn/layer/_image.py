"""Resizing, rearranging and comparing images [N, C, H, W]."""

from __future__ import annotations

from typing import Any

import numpy as np

from proa import tensor
from proa._engine.core.primitives.elementwise import astype, relu
from proa._engine.core.primitives.movement import pad
from proa._engine.core.tensor import Tensor as Core
from proa._engine.ir import dtypes
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.support import check_choice, check_rank, window_padding
from proa.compat.mindspore._tensor import as_core
from proa.compat.mindspore.nn._table import define_cells
from proa.compat.mindspore.ops._table import ROWS
from proa.nn import functional

__all__: list[str] = []


def _resize_bilinear(
    x: Core, size: Any = None, scale_factor: Any = None, align_corners: bool = False, *,
    half_pixel_centers: bool = False,
) -> Core:  # fmt: skip
    """Resizes to `size` or by `scale_factor`, about the pixels' first corners unless it is told otherwise."""
    if (size is None) == (scale_factor is None) or (align_corners and half_pixel_centers):
        raise ValueError("ResizeBilinear: give either size or scale_factor, and at most one way to align.")
    size = [int(n * scale_factor) for n in x.shape[2:]] if size is None else size
    return functional.interpolate(x, size, None, "bilinear", align_corners, int(not half_pixel_centers))


def _unfold(input_x: Core, *, ksizes: Any, strides: Any, rates: Any, padding: str = "valid") -> Core:
    """Each patch as the channels of one pixel, ordered by row, column and channel. Settings are [1, h, w, 1]."""
    check_rank("Unfold", input_x, 4)
    check_choice("Unfold", "padding", padding.lower(), ("same", "valid"))
    kernel, stride, rate = (tuple(each[1:3]) for each in (ksizes, strides, rates))
    reach = tuple(step * (width - 1) + 1 for step, width in zip(rate, kernel))
    x = pad(
        input_x, [(0, 0), (0, 0), *window_padding("Unfold", padding, tuple(input_x.shape[2:]), reach, stride, "NCHW")]
    )
    size = [(n - width) // step + 1 for n, width, step in zip(x.shape[2:], reach, stride)]
    patches = functional.unfold(x, list(kernel), list(stride), 0, list(rate)).reshape([*x.shape[:2], -1, *size])
    return patches.moveaxis(1, 2).flatten(1, 2)


def _central_crop(image: Core, *, central_fraction: float) -> Core:
    """The middle share of the rows and of the columns."""
    if not 0 < central_fraction <= 1:
        raise ValueError(f"CentralCrop: central_fraction must be in (0, 1], got {central_fraction}.")
    margins = [int((n - n * central_fraction) / 2) for n in image.shape[-2:]]
    return image[(..., *[slice(margin, n - margin) for margin, n in zip(margins, image.shape[-2:])])]


def _image_gradients(images: Core) -> list[Core]:
    """The differences to the next row and to the next column, which are 0 at the last."""
    return [pad(tensor.diff(images, axis=axis), [(0, int(at == axis)) for at in range(4)]) for axis in (2, 3)]


def _pair(name: str, first: Core, second: Core) -> tuple[Core, Core]:
    check_rank(name, first, 4)
    if first.shape != second.shape:
        raise ShapeError(f"{name}: the images must have one shape, got {first.shape} and {second.shape}.")
    return astype(first, dtypes.float32), astype(second, dtypes.float32)


def _psnr(img1: Core, img2: Core, *, max_val: float = 1.0) -> Core:
    """The peak signal-to-noise ratio of each pair of images, in decibels."""
    a, b = _pair("PSNR", img1, img2)
    return 10 * tensor.log10(max_val**2 / tensor.square(a - b).mean([1, 2, 3]))


def _similarity(a: Core, b: Core, max_val: float, size: int, sigma: float, k1: float, k2: float) -> list[Core]:
    """Each channel's structural similarity (Wang and others, 2004), and its part without the luminance."""
    bell = np.exp(-((np.arange(size) - (size - 1) // 2) ** 2) / (2 * sigma**2))
    window = as_core(np.tile(np.outer(bell, bell) / bell.sum() ** 2, (a.shape[1], 1, 1, 1)), a.dtype)
    mean_a, mean_b, squares, products = (
        functional.conv2d(x, window, groups=a.shape[1]) for x in (a, b, a * a + b * b, a * b)
    )
    cross, own, c1, c2 = mean_a * mean_b, mean_a * mean_a + mean_b * mean_b, (k1 * max_val) ** 2, (k2 * max_val) ** 2
    contrast = (2 * (products - cross) + c2) / (squares - own + c2)
    return [((2 * cross + c1) / (own + c1) * contrast).mean([2, 3]), contrast.mean([2, 3])]


def _ssim(
    img1: Core, img2: Core, *, max_val: float = 1.0, filter_size: int = 11, filter_sigma: float = 1.5, k1: float = 0.01,
    k2: float = 0.03,
) -> Core:  # fmt: skip
    """The structural similarity of each pair of images."""
    return _similarity(*_pair("SSIM", img1, img2), max_val, filter_size, filter_sigma, k1, k2)[0].mean(1)


def _multiscale_ssim(
    img1: Core, img2: Core, *, max_val: float = 1.0, power_factors: Any = (0.0448, 0.2856, 0.3001, 0.2363, 0.1333),
    filter_size: int = 11, filter_sigma: float = 1.5, k1: float = 0.01, k2: float = 0.03,
) -> Core:  # fmt: skip
    """`SSIM` over as many scales as there are `power_factors`, each half the size of the last."""
    (a, b), product = _pair("MSSSIM", img1, img2), as_core(1.0)
    for level, power in enumerate(power_factors, 1):
        if level > 1:
            a, b = functional.avg_pool2d(a, 2), functional.avg_pool2d(b, 2)
        whole, contrast = _similarity(a, b, max_val, filter_size, filter_sigma, k1, k2)
        product = product * relu(whole if level == len(power_factors) else contrast) ** power
    return product.mean(1)


define_cells(globals(), {
    "ResizeBilinear": _resize_bilinear, "Unfold": _unfold, "CentralCrop": _central_crop,
    "ImageGradients": _image_gradients, "PSNR": _psnr, "SSIM": _ssim, "MSSSIM": _multiscale_ssim,
    "ChannelShuffle": lambda x, *, groups: ROWS["channel_shuffle"](x, groups),
    "PixelShuffle": lambda input, *, upscale_factor: ROWS["pixel_shuffle"](input, upscale_factor),
    "PixelUnshuffle": lambda input, *, downscale_factor: ROWS["pixel_unshuffle"](input, downscale_factor),
})  # fmt: skip
