"""A `PyLayer` in an exported model: the calls of its forward pass, and a block for its gradient."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from proa._engine.core.autograd.tape import Custom, TapeNode, edge, port
from proa._engine.core.recorder import state
from proa._engine.core.tensor import Tensor, filled, spec_of, wrap
from proa._lib.gradients import as_gradient
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.control import block_of
from proa._lib.programs.writes import append_call, variable_like
from proa._lib.trees import leaves


class _Step(Custom):
    name = "PyLayer"

    def __init__(self, backward: Callable[..., Any], inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self._backward, self.count = backward, len(outputs)
        self._inputs, self._outputs = list(map(spec_of, inputs)), list(map(spec_of, outputs))

    def backward(self, grads: list[Tensor | None]) -> Sequence[Tensor | None]:
        if state.grad_enabled:
            raise NotImplementedError("The gradient of a PyLayer that was exported cannot be differentiated in turn.")
        given = [filled(spec, 0) if grad is None else grad for grad, spec in zip(grads, self._outputs)]
        found = leaves(self._backward(*given))
        return [as_gradient("PyLayer.backward", grad, spec) for grad, spec in zip(found, self._inputs, strict=True)]


def with_gradient(backward: Callable[..., Any], inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """`outputs`, from whose gradients `backward` gives those of `inputs`."""
    if in_dynamic_mode():
        parents = list(map(edge, inputs))
        if not state.grad_enabled or all(parent is None for parent in parents):
            return [wrap(output._value) for output in outputs]
        node = TapeNode(_Step(backward, inputs, outputs), parents, ())
        return [wrap(output._value, port(node, index)) for index, output in enumerate(outputs)]
    block, _ = block_of(backward, outputs)
    made = [variable_like(output, f"{output.name}.own") for output in outputs]
    for variable in made:
        variable._stop_gradient = not state.grad_enabled or all(x.stop_gradient for x in inputs)
    append_call(
        "PyLayer",
        with_gradient,
        (block, list(inputs), list(outputs)),
        made,
        no_grad=not state.grad_enabled,
        has_effect=False,
    )
    return made
