"""Forward plus backward of single operations, against PyTorch: `python benchmarks/operations.py --torch PYTHON`.

Each image input is timed row-major, and channels-last as it comes from a convolution. A ratio above 1 means that proa
is faster. PyTorch's side of `roi_align` and `deform_conv2d` is written with `grid_sample`, unless torchvision is there.
"""

import argparse
import functools
import importlib.util
import json
import subprocess
import sys
import time
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """`inputs` are shapes, which get noise and gradients, or arrays. Both functions take `(framework, *inputs)`."""

    inputs: list
    in_proa: Any
    in_torch: Any = None


def functional(name, *inputs, torch=None, **options):
    """A function that both frameworks spell alike, but perhaps for its name."""
    return Case(
        list(inputs),
        lambda f, *x: getattr(f.nn.functional, name)(*x, **options),
        lambda f, *x: getattr(f.nn.functional, torch or name)(*x, **options),
    )


def roi_align_in_torch(torch, x, boxes, _, ratio):
    if importlib.util.find_spec("torchvision"):
        return importlib.import_module("torchvision.ops").roi_align(x, [boxes], 7, 1, ratio, True)
    steps = (torch.arange(14) + 0.5) / 14
    across, down = ((boxes[:, a, None] + steps * (boxes[:, a + 2] - boxes[:, a])[:, None]) for a in (0, 1))
    grid = torch.stack(torch.broadcast_tensors(across[:, None] / x.shape[3], down[:, :, None] / x.shape[2]), -1)
    samples = torch.nn.functional.grid_sample(x, grid.reshape(1, -1, 14, 2) * 2 - 1, "bilinear", "border", False)
    return torch.nn.functional.avg_pool2d(samples, 2)


def deform_in_torch(torch, x, offset, weight):
    if importlib.util.find_spec("torchvision"):
        return importlib.import_module("torchvision.ops").deform_conv2d(x, offset, weight, padding=1)
    (batch, _, size, _), tap = x.shape, torch.arange(9)[:, None, None]
    down = offset[:, ::2] + tap // 3 + torch.arange(size)[:, None] - 1
    across = offset[:, 1::2] + tap % 3 + torch.arange(size) - 1
    grid = torch.stack([across, down], -1).reshape(batch, -1, size, 2) * (2 / (size - 1)) - 1
    columns = torch.nn.functional.grid_sample(x, grid, align_corners=True)
    return weight.flatten(1) @ columns.reshape(batch, -1, size * size)


def cases():
    rng = np.random.default_rng(0)
    ids = functools.partial(rng.integers, 0)
    image, volume, signal = (4, 64, 56, 56), (2, 32, 16, 28, 28), (16, 128, 512)
    corners = rng.uniform(0, 40, (256, 2))
    boxes = [(1, 256, 64, 64), np.hstack([corners, corners + rng.uniform(6, 20, (256, 2))]), np.array([256], "int32")]

    def warp(batch, *sizes):
        axes = np.meshgrid(*[np.linspace(-1, 1, size) for size in sizes], indexing="ij")
        return np.stack(axes[::-1], -1) + rng.normal(0, 0.02, (batch, *sizes, len(sizes)))

    def normalized(name, *groups):
        return Case(
            [image, (64,), (64,)], lambda f, x, w, b: getattr(f.nn.functional, name)(x, *groups, weight=w, bias=b)
        )

    def resized(shape, mode, scale):
        return functional("interpolate", shape, mode=mode, scale_factor=scale)

    return {
        **{f"interpolate {mode}": resized(image, mode, 2) for mode in ("nearest", "bilinear", "bicubic")},
        "interpolate area": resized(image, "area", 0.5),
        "interpolate linear": resized(signal, "linear", 2),
        "interpolate trilinear": resized((2, 32, 8, 28, 28), "trilinear", 2),
        "interpolate 3 channels": resized((4, 3, 128, 128), "bilinear", 2),
        "interpolate logits x8": resized((2, 19, 32, 64), "bilinear", 8),
        **{
            f"pad {mode}": functional("pad", image, pad=[2, 2, 2, 2], mode=mode)
            for mode in ("constant", "reflect", "replicate", "circular")
        },
        "gather rows": Case([(20000, 64), ids(20000, 50000)], lambda f, x, i: f.gather(x, i), lambda f, x, i: x[i]),
        "gather_nd": Case(
            [(16, 1024, 64), np.stack([ids(16, 20000), ids(1024, 20000)], 1)],
            lambda f, x, i: f.gather_nd(x, i),
            lambda f, x, i: x[i[:, 0], i[:, 1]],
        ),
        "scatter rows": Case(
            [(20000, 64), rng.permutation(20000)[:10000], (10000, 64)],
            lambda f, x, i, y: f.scatter(x, i, y),
            lambda f, x, i, y: x.index_copy(0, i, y),
        ),
        "index_add": Case(
            [(5000, 64), ids(5000, 50000), (50000, 64)],
            lambda f, x, i, y: f.index_add(x, i, 0, y),
            lambda f, x, i, y: x.index_add(0, i, y),
        ),
        "take_along_axis": Case(
            [(512, 2048), ids(2048, (512, 1024))],
            lambda f, x, i: f.take_along_axis(x, i, 1),
            lambda f, x, i: x.gather(1, i),
        ),
        "put_along_axis": Case(
            [(512, 2048), ids(2048, (512, 1024)), (512, 1024)],
            lambda f, x, i, y: f.put_along_axis(x, i, y, 1, "add"),
            lambda f, x, i, y: x.scatter_add(1, i, y),
        ),
        "index_select channels": Case([image, rng.permutation(64)], lambda f, x, i: x[:, i]),
        "index_select last": Case([(1024, 1024), ids(1024, 512)], lambda f, x, i: x[:, i]),
        "index points": Case([(8, 4096, 3), ids(8, (8, 512, 32)), ids(4096, (8, 512, 32))], lambda f, x, b, i: x[b, i]),
        "conv1d": functional("conv1d", signal, (128, 128, 5), padding=2),
        "conv1d dilated": functional("conv1d", (4, 64, 4096), (64, 64, 3), padding=8, dilation=8),
        "conv1d depthwise": functional("conv1d", signal, (128, 1, 15), padding=7, groups=128),
        "conv3d": functional("conv3d", volume, (32, 32, 3, 3, 3), padding=1),
        "conv3d stem": functional("conv3d", (2, 1, 32, 48, 48), (16, 1, 3, 3, 3), padding=1),
        **{
            f"conv{len(x) - 2}d_transpose": functional(
                f"conv{len(x) - 2}d_transpose", x, weight, torch=f"conv_transpose{len(x) - 2}d", **options
            )
            for x, weight, options in [
                ((4, 128, 256), (128, 64, 16), {"stride": 8, "padding": 4}),
                ((8, 128, 16, 16), (128, 64, 4, 4), {"stride": 2, "padding": 1}),
                ((2, 64, 8, 14, 14), (64, 32, 2, 2, 2), {"stride": 2}),
            ]
        },
        "group_norm": normalized("group_norm", 8),
        "instance_norm": normalized("instance_norm"),
        "grid_sample": functional("grid_sample", image, warp(4, 56, 56), align_corners=True),
        "grid_sample 3 channels": functional("grid_sample", (4, 3, 192, 192), warp(4, 192, 192), align_corners=True),
        "grid_sample 3-D": functional("grid_sample", (1, 1, 48, 48, 48), warp(1, 48, 48, 48), align_corners=True),
        **{
            f"roi_align ratio {ratio}": Case(
                boxes,
                lambda f, *x, ratio=ratio: f.vision.ops.roi_align(*x, 7, sampling_ratio=ratio),
                functools.partial(roi_align_in_torch, ratio=ratio),
            )
            for ratio in (2, -1)
        },
        "deform_conv2d": Case(
            [(2, 128, 32, 32), (2, 18, 32, 32), (128, 128, 3, 3)],
            lambda f, *x: f.vision.ops.deform_conv2d(*x, padding=1),
            deform_in_torch,
        ),
    }  # fmt: skip


def leaf(framework, given, channels_last):
    array = np.random.default_rng(1).standard_normal(given) if isinstance(given, tuple) else given
    array = array.astype("float32") if array.dtype.kind == "f" else array
    make = framework.to_tensor if framework.__name__ == "proa" else framework.from_numpy
    tensor = make(np.ascontiguousarray(np.moveaxis(array, 1, -1)) if channels_last else array)
    tensor = tensor.moveaxis(-1, 1).detach() if channels_last else tensor
    return tensor.requires_grad_(True) if array.dtype.kind == "f" else tensor


def milliseconds(framework, case, channels_last, clock):
    function = case.in_proa if framework.__name__ == "proa" else case.in_torch or case.in_proa
    inputs = [leaf(framework, given, channels_last and not at) for at, given in enumerate(case.inputs)]
    trained = [each for each in inputs if each.requires_grad]
    upstream, times = function(framework, *inputs).detach() * 0.5, []
    for _ in range(8):
        start = clock()
        result = function(framework, *inputs)
        result.backward(upstream)
        gradients = [each.grad for each in trained]
        result[(0,) * result.ndim].item()  # proa computes all that is still held
        times.append(clock() - start)
        del result, gradients
        for each in trained:
            each.grad = None
    return min(times) * 1e3


def measure(name, arguments):
    framework, clock = importlib.import_module(name), time.process_time if arguments.cpu_time else time.perf_counter
    return {
        f"{label}{', channels-last' * last}": milliseconds(framework, case, last, clock)
        for label, case in cases().items()
        if any(part in label for part in arguments.only)
        for last in (False, True)[: 1 + (len(case.inputs[0]) > 3)]
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", default=[""], help="parts of the names to time")
    parser.add_argument("--torch", default=sys.executable, help="a Python that has PyTorch")
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine; set both to one thread")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        print(json.dumps(measure("torch", arguments)))
        return
    peer = json.loads(subprocess.check_output([arguments.torch, __file__, "--as-peer", *sys.argv[1:]]))
    print(f"{'':44}{'proa ms':>9}{'PyTorch':>9}{'ratio':>7}")
    for label, own in measure("proa", arguments).items():
        print(f"{label:44}{own:9.2f}{peer[label]:9.2f}{peer[label] / own:7.2f}")


if __name__ == "__main__":
    main()
