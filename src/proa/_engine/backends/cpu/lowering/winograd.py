"""3x3 convolution and both its gradients, as 36 products between transformed tiles.

Each direction screens its operands as it runs, and leaves those that fail to the direct algorithm.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.backends.cpu import host
from proa._engine.backends.cpu.commands import Launch, Storage, View
from proa._engine.backends.cpu.kernels import screening, winograd
from proa._engine.backends.cpu.kernels.winograd import BLOCK, FILTER, INPUT, OUTPUT, Matrix
from proa._engine.backends.cpu.lowering import loops, products
from proa._engine.backends.cpu.lowering.context import Context
from proa._engine.ir import dtypes
from proa._engine.ir.geometry import Geometry
from proa._engine.ir.graph import Op
from proa._engine.ir.spec import Shape, channels_last
from proa._engine.ir.symbols import ceil_div, is_several, largest, less, maximum, minimum, present

_PLANES = len(INPUT) ** 2
# These choose an algorithm or fix the order of a sum, so they must be the same on every machine.
# Transforming and moving one element of a plane costs about this many multiply-adds.
_COST_OF_MOVING = 16
_CHUNK_BYTES, _CHUNK_TILES, _MAX_CHUNKS = 4 << 20, 256, 32
_MAX_BANDS = 8  # Each costs planning.


def applies(op: Op, y: Shape, w: Shape) -> int:
    """Whether it is faster, for the output `y` and the weights `w`. Only shapes decide, perhaps in each run."""
    geometry: Geometry = op.attrs["geometry"]
    is_plain = geometry.stride == geometry.dilation == (1, 1) and geometry.groups == 1 and w[2:] == (3, 3)
    if not is_plain or op.outputs[0].dtype is not dtypes.float32 or min(w[:2]) < 16:
        return 0
    tiles, pairs = y[0] * _tiles(y[2]) * _tiles(y[3]), w[0] * w[1]
    cost = _PLANES * (tiles * pairs + _COST_OF_MOVING * (tiles * (w[0] + w[1]) + 2 * pairs))
    direct = y[0] * y[2] * y[3] * 9 * pairs
    is_faster: int = less(20 * cost, 17 * direct)
    return is_faster if present(cost) < present(direct) else int(is_faster)


def _tiles(size: int) -> int:
    return ceil_div(size, BLOCK)


def _planes(rows: int, columns: int) -> View:
    # An odd number of cache lines between planes keeps a tile's 36 places out of each other's cache sets.
    stride = ceil_div(rows * columns, 16) // 2 * 32 + 16
    return View(Storage(_PLANES * stride * 4), dtypes.float32, (_PLANES, rows, columns), (stride, columns, 1))


def _launch(context: Context, matrix: Matrix, kinds: tuple[str, str], part: str, **arguments: Any) -> None:
    units, channels = arguments["images"] * arguments["down"], arguments["channels"]
    kernel = winograd.transform(matrix, *kinds, arguments["x"].dtype, channels % (host.target().vector_bytes // 4) != 0)
    tasks = loops.tasks_for(units, units * arguments["across"] * channels * 300)
    context.launch(Launch(kernel, units, tasks, arguments), f"Winograd {part}")


def _image(image: View, tiled: Shape, top: int = 0, left: int = 0) -> dict[str, int]:
    (images, channels, height, width), (step, _, line, pixel) = image.shape, image.strides
    sizes = {"images": images, "channels": channels, "height": height, "width": width, "top": top, "left": left}
    itemsize = image.dtype.itemsize
    strides = {"image": step * itemsize, "line": line * itemsize, "pixel": pixel * itemsize}
    return sizes | strides | {"down": _tiles(tiled[2]), "across": _tiles(tiled[3])}


def _from_image(context: Context, matrix: Matrix, x: View, tiled: Shape, corner: Sequence[int], verdict: View) -> View:
    x = x if x.is_stored and x.strides[1] == 1 else context.dense(x, channels_last(4))
    sizes: dict[str, Any] = _image(x, tiled, *corner) | {"verdict": verdict}
    planes = _planes(x.shape[0] * sizes["down"] * sizes["across"], x.shape[1])
    _launch(context, matrix, ("image", "planes"), "input", x=x, y=planes, **sizes, **{"y.plane": planes.strides[0] * 4})
    return planes


def _between_planes(context: Context, matrix: Matrix, x: View, y: View) -> None:
    strides = {"x.plane": x.strides[0] * x.dtype.itemsize, "y.plane": y.strides[0] * 4}
    sizes = {"images": x.shape[1], "down": 1, "across": 1, "channels": x.shape[2]}
    _launch(context, matrix, ("planes", "planes"), "weights", x=x, y=y, **sizes, **strides)


def _taps(w: View) -> View:
    """Weights that are dense in filter order, as [9, in, out]."""
    filters, channels = w.shape[:2]
    return w.restrided([9, channels, filters], [channels * filters, filters, 1])


def _new_verdict(context: Context, is_faster: int) -> View:
    verdict = context.empty([1], dtypes.int64)
    context.fill(verdict, 1 - is_faster)
    return verdict


def _screen_filters(context: Context, verdict: View, w: View) -> None:
    filters, channels = w.shape[:2]
    arguments = {"w": w, "width": filters, "plane": channels * filters * w.dtype.itemsize, "verdict": verdict}
    launch = Launch(screening.filters(w.dtype), channels, loops.tasks_for(channels, w.size * 4), arguments)
    context.launch(launch, "Winograd screening")


def convolve(
    context: Context,
    x: View,
    w: View,
    out: View,
    corner: Sequence[int],
    direct: Callable[[], None],
    is_faster: int,
    *,
    backward: bool,
) -> None:
    """`corner` is the padding above and to the left. Going `backward`, the weights are reversed and transposed."""
    verdict = _new_verdict(context, is_faster)
    _screen_filters(context, verdict, w)
    context.attempt(lambda: _convolve(context, x, w, out, corner, backward, verdict), verdict, direct)


def _convolve(
    context: Context, x: View, w: View, out: View, corner: Sequence[int], backward: bool, verdict: View
) -> None:
    taps = _taps(w).sliced(0, 8, 9, -1) if backward else _taps(w)
    filters = _planes(*taps.shape[1:])
    _between_planes(context, FILTER, taps, filters)
    for part in context.parts(x.shape[0], _chunks(x, out)):
        source, images = x.sliced(0, *part), out.sliced(0, *part)
        for first, size in context.parts(_tiles(out.shape[2]), _bands(source, images)):
            top = first * BLOCK
            target = images.sliced(2, top, minimum(size * BLOCK, out.shape[2] - top))
            tiles = _from_image(context, INPUT, source, target.shape, (corner[0] - top, corner[1]), verdict)
            sums = _planes(tiles.shape[1], out.shape[1])
            products.multiply(context, tiles, filters.permuted([0, 2, 1]) if backward else filters, sums, 1)
            sizes = _image(target, target.shape) | {"x.plane": sums.strides[0] * 4}
            _launch(context, OUTPUT, ("planes", "image"), "output", x=sums, y=target, **sizes)


def _bands(x: View, y: View) -> int:
    """How many bands of lines let the planes of a large image stay in the cache, where no sum's order depends on it."""
    if x.shape[1] >= 2 * products.PART_DEPTH or x.strides[1] != 1:
        return 1
    tiles = largest(y.shape[0] * _tiles(y.shape[2]) * _tiles(y.shape[3]))
    nbytes = 4 * _PLANES * tiles * largest(x.shape[1] + y.shape[1])
    return max(min(nbytes // _CHUNK_BYTES, tiles // _CHUNK_TILES, _MAX_BANDS), 1)


def weight_grad(
    context: Context, x: View, y: View, out: View, corner: Sequence[int], direct: Callable[[], None], is_faster: int
) -> None:
    """`y` is dense."""
    verdict = _new_verdict(context, is_faster)
    arguments = {"x": y, "count": y.size, "verdict": verdict}
    context.launch(Launch(screening.exact_image(y.dtype), 1, 1, arguments), "Winograd screening")
    context.attempt(lambda: _weight_grad(context, x, y, out, corner, verdict), verdict, direct)


def _weight_grad(context: Context, x: View, y: View, out: View, corner: Sequence[int], verdict: View) -> None:
    chunks, sums = _chunks(x, y), _planes(x.shape[1], y.shape[1])
    partials = context.empty([chunks, *sums.shape], dtypes.float32)
    for index, images in enumerate(context.parts(x.shape[0], chunks)):
        source, grad = x.sliced(0, *images), y.sliced(0, *images)
        grads = _from_image(
            context, winograd.transposed(OUTPUT), grad, grad.shape, (0, 0), verdict
        )  # which fails more often
        tiles = _from_image(context, INPUT, source, grad.shape, corner, verdict)
        part = partials.sliced(0, index, 1).permuted([1, 2, 3]) if is_several(chunks) else sums
        products.multiply(context, tiles.permuted([0, 2, 1]), grads, part, 1)
    if is_several(chunks):
        loops.add_up(context, partials, sums)
    _between_planes(context, winograd.transposed(FILTER), sums, _taps(out))


def _chunks(x: View, y: View) -> int:
    """How many parts of the batch let their planes stay in the cache. Only shapes decide, as sums go by chunks."""
    images, tiles, channels = y.shape[0], _tiles(y.shape[2]) * _tiles(y.shape[3]), x.shape[1] + y.shape[1]
    fitting = _CHUNK_BYTES // (4 * _PLANES * tiles * channels)
    worthwhile = ceil_div(maximum(_CHUNK_TILES, channels), tiles)
    return ceil_div(images, maximum(maximum(fitting, worthwhile), ceil_div(images, _MAX_CHUNKS)))
