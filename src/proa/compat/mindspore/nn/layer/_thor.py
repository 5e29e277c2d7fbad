"""Layers that note the covariances of their inputs and of their outputs' gradients, for `thor`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._lib.ops.convolution import padded
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore._autograd import local, with_gradient
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._basic import Dense, dense
from proa.compat.mindspore.nn.layer._conv import Conv2d
from proa.compat.mindspore.nn.layer._embedding import Embedding, EmbeddingLookup
from proa.nn import functional
from proa.tensor import index_add, ones, zeros

__all__ = ["DenseThor", "Conv2dThor", "EmbeddingThor"]

BLOCK = 128  # Only squares of this size along a covariance's diagonal count.


class Covariance(NamedTuple):
    blocks: Core  # [count, size, size], or for ids only the diagonal
    places: int = 1  # of a convolution's image


class Clock(NamedTuple):
    """Says in which steps the covariances are renewed."""

    step: Parameter
    frequency: int

    def is_due(self, cell: Cell) -> bool:
        """A program that sets the flag `thor` keeps the time itself."""
        return bool(cell.thor if "thor" in cell._flags else int(self.step) % self.frequency == 0)


def in_blocks(x: Core, axis: int, size: int) -> Core:
    """A matrix with `axis` split into blocks of `size`, of which zeros fill up the last."""
    if spare := -x.shape[axis] % size:
        x = padded(x, [(0, spare * (each == axis)) for each in range(x.ndim)], "constant")
    return x.reshape([*x.shape[:axis], -1, size, *x.shape[axis + 1 :]])


def _products(rows: Core, size: int = BLOCK) -> Core:
    """The diagonal blocks of rows.T @ rows."""
    parts = in_blocks(rows, 1, min(size, rows.shape[1])).moveaxis(1, 0)
    return parts.moveaxis(1, 2) @ parts


def _constant(x: Tensor) -> Core:
    return wrap(x._tensor._value).astype("float32")


class Watched(Cell):
    thor = True
    _clock: Clock | None = None
    _of_inputs: Covariance | None = None
    _of_gradients: Covariance | None = None

    def _watch(self, y: Tensor, of_inputs: Callable[[], Covariance]) -> Tensor:
        if not local.depth or self._clock is None or not self._clock.is_due(self):
            return y
        self._of_inputs = of_inputs()

        def rule(grad: Tensor) -> list[Tensor]:
            self._of_gradients = self._spread(_constant(grad))
            return [grad]

        result: Tensor = with_gradient(self.cls_name, y, [y], rule)
        return result

    def _spread(self, grad: Core) -> Covariance:
        rows = grad.reshape([-1, grad.shape[-1]])
        return Covariance(_products(rows, self._block_of_outputs()) / rows.shape[0])

    def _block_of_outputs(self) -> int:
        return BLOCK


class DenseThor(Watched, Dense):
    """`Dense`, for `thor`."""

    def __init__(
        self, in_channels: int, out_channels: int, weight_init: Any = "normal", bias_init: Any = "zeros",
        has_bias: bool = True, activation: Any = None,
    ) -> None:  # fmt: skip
        Dense.__init__(self, in_channels, out_channels, weight_init, bias_init, has_bias, activation)

    def construct(self, x: Tensor) -> Tensor:
        y = shell(dense(x._tensor, self.weight._tensor, *([self.bias._tensor] if self.has_bias else [])))
        # The original divides by the width and not by the rows, and its programs' settings are tuned to that.
        width = self.in_channels
        y = self._watch(y, lambda: Covariance(_products(_constant(x).reshape([-1, width])) / width))
        return self.activation(y) if self.activation_flag else y


def _over_places(columns: Core) -> Covariance:
    return Covariance(_products(columns.moveaxis(0, 1)) / columns.shape[1], columns.shape[1])


class Conv2dThor(Watched, Conv2d):
    """`Conv2d`, for `thor`. Its covariances are those of the batch's mean, over the places of the image."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: Any, stride: Any = 1, pad_mode: str = "same",
        padding: Any = 0, dilation: Any = 1, group: int = 1, has_bias: bool = False, weight_init: Any = "normal",
        bias_init: Any = "zeros",
    ) -> None:  # fmt: skip
        geometry = kernel_size, stride, pad_mode, padding, dilation, group
        Conv2d.__init__(self, in_channels, out_channels, *geometry, has_bias, weight_init, bias_init)

    def _patches(self, x: Tensor) -> Covariance:
        """As in the original, they are those of "same" padding, whichever the layer has."""
        mean, (_, stride, _, _, dilation, _, _) = _constant(x).mean(0, keepdim=True), self._options
        kernel, widths = self.weight.shape[2:], [(0, 0), (0, 0)]
        for size, width, step, gap in zip(mean.shape[2:], kernel, stride, dilation):
            total = max((size - 1) // step * step + gap * (width - 1) + 1 - size, 0)
            widths.append((total // 2, total - total // 2))
        return _over_places(functional.unfold(padded(mean, widths, "constant"), kernel, stride, 0, dilation)[0])

    def _spread(self, grad: Core) -> Covariance:
        return _over_places(grad.mean(0).reshape([grad.shape[1], -1]))

    def construct(self, x: Tensor) -> Tensor:
        return self._watch(Conv2d.construct(self, x), lambda: self._patches(x))


class EmbeddingThor(Watched, Embedding):
    """`Embedding`, for `thor`."""

    def __init__(
        self, vocab_size: int, embedding_size: int, use_one_hot: bool = False, embedding_table: Any = "normal",
        dtype: Any = mstype.float32, padding_idx: int | None = None,
    ) -> None:  # fmt: skip
        Embedding.__init__(self, vocab_size, embedding_size, use_one_hot, embedding_table, dtype, padding_idx)

    def _counts(self, ids: Tensor) -> Covariance:
        flat = ids._tensor.reshape([-1])
        return Covariance(index_add(zeros([self.vocab_size], "float32"), flat, 0, ones(flat.shape, "float32")))

    def _block_of_outputs(self) -> int:
        return int(self.embedding_size)

    def construct(self, ids: Tensor) -> Tensor:
        return self._watch(Embedding.construct(self, ids), lambda: self._counts(ids))


_WATCHING: dict[type, type[Watched]] = {Dense: DenseThor, Conv2d: Conv2dThor, Embedding: EmbeddingThor}


def weight_of(cell: Cell) -> Parameter:
    result: Parameter = cell.embedding_table if isinstance(cell, Embedding | EmbeddingLookup) else cell.weight
    return result


def _is_wanted(path: str, cell: Cell) -> bool:
    if not isinstance(cell, (*_WATCHING, EmbeddingLookup)) or not weight_of(cell).requires_grad:
        return False
    # The original leaves out these parts of Wide & Deep and of Mask R-CNN, in any network.
    is_spared = "wide" in path.lower() or "rpn_with_loss.rpn_convs_list." in path.lower()
    return not (is_spared and isinstance(cell, Dense | Conv2d))


def watch_layers(net: Cell) -> list[Watched]:
    """Turn the layers of `net` that train into those above, in place."""
    wanted = [(path, cell) for path, cell in net.cells_and_names() if _is_wanted(path, cell)]
    for path, cell in wanted:
        if type(cell) not in _WATCHING and not isinstance(cell, Watched):
            raise NotImplementedError(f"thor: {path} is a {cell.cls_name}, and not a plain Dense, Conv2d or Embedding.")
        if isinstance(cell, Conv2d) and (cell.group != 1 or cell.format != "NCHW"):
            raise NotImplementedError(f"thor: the convolution {path} has groups or is not NCHW.")
    for _, cell in wanted:
        cell.__class__ = _WATCHING.get(type(cell), type(cell))
    return [cell for _, cell in wanted]
