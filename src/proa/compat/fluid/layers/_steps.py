"""One step of each recurrent layer, as the cells of `sweep`."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable

from proa._engine.core.primitives.elementwise import masked, maximum, minimum, relu, sigmoid, tanh, where
from proa._engine.core.primitives.recurrent import Product, Step, Tensors
from proa._engine.core.tensor import Tensor, scalar
from proa._lib.ops.support import check_choice, chunks

Activation = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Activation] = {"sigmoid": sigmoid, "tanh": tanh, "relu": relu, "identity": lambda x: x}


def named(layer: str, name: str) -> Activation:
    check_choice(layer, "an activation", name, tuple(_ACTIVATIONS))
    return _ACTIVATIONS[name]


def _clipped(x: Tensor, bound: float | None) -> Tensor:
    return minimum(maximum(x, scalar(-bound, x.dtype)), scalar(bound, x.dtype)) if bound else x


@dataclasses.dataclass(frozen=True)
class Lstm:
    """The states are h and c, and the constants, if any, the three peepholes."""

    order: str = "cifo"  # of the candidate and the input, forget and output gates
    gate: Activation = sigmoid
    memory: Activation = tanh  # of c
    candidate: Activation = tanh
    forget_bias: float = 0.0
    projection: Activation | None = None
    cell_clip: float | None = None
    projection_clip: float | None = None

    def __call__(self, product: Product, states: Tensors, slices: Tensors, peepholes: Tensors) -> Tensors:
        h, c = states
        gates = dict(zip(self.order, chunks(product(h), 4)))
        if self.forget_bias:
            gates["f"] = gates["f"] + self.forget_bias
        for name, peephole in zip("if", peepholes):
            gates[name] = gates[name] + peephole * c
        c = _clipped(self.gate(gates["f"]) * c + self.gate(gates["i"]) * self.candidate(gates["c"]), self.cell_clip)
        h = self.gate(gates["o"] + peepholes[2] * c if peepholes else gates["o"]) * self.memory(c)
        return [h if self.projection is None else _clipped(self.projection(product(h)), self.projection_clip), c]


@dataclasses.dataclass(frozen=True)
class Gru:
    """The reset gate acts before the candidate's product."""

    order: str = "ur"  # of the update and reset gates
    gate: Activation = sigmoid
    candidate: Activation = tanh
    keeps: bool = False  # whether the update gate is the share of the old state

    def parts(self, product: Product, h: Tensor) -> list[Tensor]:
        """The next state, the reset state, and the update gate, the reset gate and the candidate."""
        gates = dict(zip(self.order, map(self.gate, chunks(product(h), 2))))
        new = self.candidate(product(reset := gates["r"] * h))
        start, end = (new, h) if self.keeps else (h, new)
        return [start + gates["u"] * (end - start), reset, gates["u"], gates["r"], new]

    def __call__(self, product: Product, states: Tensors, slices: Tensors, constants: Tensors) -> Tensors:
        return self.parts(product, states[0])[:1]


@dataclasses.dataclass(frozen=True)
class Restarting:
    """For a `Grid`. The slices are where sequences begin, and the first states if those are not zero."""

    cell: Step

    def __call__(self, product: Product, states: Tensors, slices: Tensors, constants: Tensors) -> Tensors:
        begins, *first = slices
        begun = [where(begins, *pair) for pair in zip(first, states)] or [masked(~begins, state) for state in states]
        return self.cell(product, begun, (), constants)


@dataclasses.dataclass(frozen=True)
class Holding:
    """For a padded batch. States stand still where the slice is False; one more, the last, is h before that."""

    cell: Step

    def __call__(self, product: Product, states: Tensors, slices: Tensors, constants: Tensors) -> Tensors:
        following = self.cell(product, states[:-1], (), constants)
        return [*(where(slices[0], new, old) for new, old in zip(following, states)), following[0]]
