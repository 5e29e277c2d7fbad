"""The second-order optimizer THOR, as the original has it for GPUs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from proa import linalg
from proa._engine.core.tensor import Tensor as Core
from proa._engine.core.tensor import wrap
from proa._lib.workers.arguments import count
from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore import ops
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, as_core, shell
from proa.compat.mindspore.context import ParallelMode
from proa.compat.mindspore.nn._cell import Cell
from proa.compat.mindspore.nn.layer._math import clip_by_norm
from proa.compat.mindspore.nn.layer._normalization import LayerNorm
from proa.compat.mindspore.nn.layer._thor import (
    BLOCK,
    Clock,
    Covariance,
    EmbeddingThor,
    Watched,
    in_blocks,
    watch_layers,
    weight_of,
)
from proa.compat.mindspore.nn.optim._plain import Momentum
from proa.compat.mindspore.parallel._utils import _get_parallel_mode
from proa.tensor import eye, zeros

__all__ = ["thor"]


def _shapes(layer: Watched) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Those of the inverses for inputs and for gradients, as the original's checkpoints have them."""
    rows, *rest = weight_of(layer).shape
    columns = math.prod(rest)
    if isinstance(layer, EmbeddingThor):
        return (rows,), (columns, columns)
    down, across, high, wide = -(-rows // BLOCK), -(-columns // BLOCK), min(rows, BLOCK), min(columns, BLOCK)
    return (down, across, wide, wide), (down, high, high)


def _inverse(blocks: Core, damping: float) -> Core:
    damped = blocks.astype("float64") + math.sqrt(damping) * eye(blocks.shape[-1], dtype="float64")
    result: Core = linalg.inv(damped).astype("float32")
    return result


def _preconditioned(grad: Core, of_inputs: Core, of_gradients: Core) -> Core:
    if of_inputs.ndim == 1:
        return (of_inputs.unsqueeze(1) * grad) @ of_gradients
    flat = grad.reshape([grad.shape[0], -1])
    tiles = in_blocks(in_blocks(flat, 1, of_inputs.shape[-1]), 0, of_gradients.shape[-1]).moveaxis(1, 2)
    tiles = (of_gradients.unsqueeze(1) @ tiles @ of_inputs).moveaxis(2, 1)
    whole = tiles.reshape([tiles.shape[0] * tiles.shape[1], -1])
    result: Core = whole[: flat.shape[0], : flat.shape[1]].reshape(grad.shape)
    return result


class ThorGpu(Momentum):
    """What `thor` makes."""

    thor = True

    def __init__(
        self, net: Cell, learning_rate: Any, damping: Any, momentum: float, weight_decay: float, loss_scale: float,
        batch_size: int, use_nesterov: bool, decay_filter: Callable[[Parameter], bool], enable_clip_grad: bool,
        frequency: int,
    ) -> None:  # fmt: skip
        # Unscaling comes before the inverses, and decay before clipping, so the shared step does neither.
        super().__init__(net.trainable_params(), learning_rate, momentum, use_nesterov=use_nesterov)
        self._require(lambda x: x >= 0, "at least 0", weight_decay=weight_decay)
        self._require(lambda x: x > 0, "positive", loss_scale=loss_scale, batch_size=batch_size)
        vars(self).update(weight_decay=weight_decay, loss_scale=float(loss_scale))
        self.damping, self.batch_size, self.enable_clip_grad = Tensor(damping), float(batch_size), enable_clip_grad
        if self.damping.ndim > 1 or not (self.damping.asnumpy() >= 0).all():
            raise ValueError("thor: damping must be a number for each step, none of them negative.")
        self.frequency = count("thor", "frequency", frequency, 2)
        self.cov_step = Parameter(ops.zeros(1, mstype.int32), "cov_step", requires_grad=False)
        self._decayed = [bool(decay_filter(each)) for each in self.parameters]
        norms = [cell for _, cell in net.cells_and_names() if isinstance(cell, LayerNorm)]
        normalizing = {id(each) for cell in norms for each in cell.get_parameters()}
        self._of_norms = [place for place, each in enumerate(self.parameters) if id(each) in normalizing]
        layers = {id(weight_of(layer)): layer for layer in watch_layers(net)}
        self._layers = {place: layers[id(each)] for place, each in enumerate(self.parameters) if id(each) in layers}
        for layer in self._layers.values():
            layer._clock = Clock(self.cov_step, frequency)
        shapes = [_shapes(layer) for layer in self._layers.values()]
        self.matrix_a, self.matrix_g = (
            ParameterTuple(
                Parameter(np.zeros(pair[side], "float32"), f"matrix_{letter}_inv_{number}", requires_grad=False)
                for number, pair in enumerate(shapes)
            )
            for side, letter in enumerate("ag")
        )
        self._reducer = None
        if _get_parallel_mode() != ParallelMode.STAND_ALONE:
            from proa.compat.mindspore.nn.wrap import DistributedGradReducer  # which imports this package

            self._reducer = DistributedGradReducer([*self.matrix_a, *self.matrix_g])

    def get_frequency(self) -> int:
        """Every how many steps the inverses are renewed."""
        return self.frequency

    def _damping(self) -> float:
        if not self.damping.ndim:
            return float(self.damping)
        if (step := int(self.cov_step)) >= len(self.damping):
            raise IndexError(f"thor: damping has {len(self.damping)} numbers, and this is step {step + 1}.")
        return float(self.damping.asnumpy()[step])

    def _inverses(self, layer: Watched, damping: float) -> tuple[Core, Core]:
        first, second = _shapes(layer)
        # A layer that has never run has no covariances.
        inputs = layer._of_inputs or Covariance(zeros(first[-3:], "float32"))
        grads = layer._of_gradients or Covariance(zeros(second, "float32"))
        of_grads = _inverse(grads.blocks * (self.batch_size / self.loss_scale) ** 2, damping / grads.places)
        if len(first) == 1:
            return 1 / (inputs.blocks / self.batch_size + math.sqrt(damping)), of_grads.reshape(second)
        share = inputs.places**-0.5
        return (_inverse(inputs.blocks, damping / inputs.places) * share).expand(first), of_grads * share

    def _renew(self, damping: float) -> None:
        pairs = [self._inverses(layer, damping) for layer in self._layers.values()]
        fresh: Sequence[Tensor] = [shell(pair[side]) for side in (0, 1) for pair in pairs]
        for kept, new in zip(
            [*self.matrix_a, *self.matrix_g], fresh if self._reducer is None else self._reducer(fresh)
        ):
            kept.set_data(new)

    def construct(self, gradients: Sequence[Tensor]) -> Tensor:
        if len(gradients) != self.param_length:
            raise ValueError(f"thor: got {len(gradients)} gradients for {self.param_length} parameters.")
        damping = self._damping()
        if Clock(self.cov_step, self.frequency).is_due(self):
            self._renew(damping)
        grads = [wrap(as_core(grad)._value).astype("float32") / self.loss_scale for grad in gradients]
        for place, of_inputs, of_gradients in zip(self._layers, self.matrix_a, self.matrix_g):
            grads[place] = _preconditioned(grads[place], of_inputs._tensor, of_gradients._tensor)
        for place in self._of_norms:
            grads[place] = grads[place] / (grads[place] ** 2 / self.batch_size + math.sqrt(damping))
        for place, param in enumerate(self.parameters):
            if self.weight_decay and self._decayed[place]:
                grads[place] = grads[place] + wrap(param._leaf._value).astype("float32") * self.weight_decay
            if self.enable_clip_grad:
                grads[place] = clip_by_norm(grads[place], 1.0)
        ops.assign_add(self.cov_step, 1)
        return super().construct([shell(g.astype(param._leaf.dtype)) for g, param in zip(grads, self.parameters)])


def thor(
    net: Cell, learning_rate: Any, damping: Any, momentum: float, weight_decay: float = 0.0, loss_scale: float = 1.0,
    batch_size: int = 32, use_nesterov: bool = False, decay_filter: Callable[[Parameter], bool] = lambda x: True,
    split_indices: Any = None, enable_clip_grad: bool = False, frequency: int = 100,
) -> ThorGpu:  # fmt: skip
    """`Momentum` on G⁻¹ @ gradient @ A⁻¹, for damped covariances A of a layer's inputs and G of its outputs' gradients.

    They are renewed every `frequency` steps, and `damping` has a number for each step. Decay, and clipping of each
    gradient to the norm 1, come afterwards. The layers of `net` are converted in place.
    """
    settings = weight_decay, loss_scale, batch_size, use_nesterov, decay_filter, enable_clip_grad, frequency
    return ThorGpu(net, learning_rate, damping, momentum, *settings)
