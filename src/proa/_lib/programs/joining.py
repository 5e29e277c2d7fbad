"""Joins stretches of a model's calls into single ops, so that a prediction does not make them one by one."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Sequence

from proa._engine.core.families import recorded_op
from proa._engine.core.primitive import composite_many
from proa._engine.core.recorder import lock
from proa._engine.core.tensor import Tensor
from proa._engine.ir.spec import Spec
from proa._lib.programs.body import Body, Call, Reference
from proa._lib.programs.structured import Structured
from proa._lib.trees import leaves

_SHORTEST = 4
_MAX_TRACES = 8  # for particular sizes. So many show that it cannot take symbols after all.

# Operators and functions that take sizes as symbols. One that needed their values would cost a plan for each size.
_OF_TENSORS = frozenset(
    """
    add subtract multiply divide maximum minimum matmul linear linear_v2 conv2d depthwise_conv2d batch_norm layer_norm
    group_norm __add__ __radd__ __sub__ __rsub__ __mul__ __rmul__ __truediv__ __matmul__ __neg__
    """.split()  # noqa: SIM905
)
# These would read a tensor that came as any argument but the first.
_OF_ONE = frozenset(
    """
    relu relu6 leaky_relu silu swish hardswish hardsigmoid sigmoid tanh gelu mish exp sqrt softmax dropout scale clip
    assign transpose reshape flatten squeeze unsqueeze concat mean pool2d max_pool2d avg_pool2d adaptive_avg_pool2d
    """.split()  # noqa: SIM905
)


def _is_plain(call: Call) -> bool:
    name = call.name.removeprefix("nn.functional.").removeprefix("Tensor.")
    if call.policy is not None:
        return False
    return name in _OF_TENSORS or (name in _OF_ONE and not leaves((call.args[1:], call.kwargs), Reference))


class _Stretch:
    """Runs `body` as one op. If that cannot be traced, as with dropout that stays on, the calls are made after all."""

    def __init__(self, body: Body) -> None:
        self._body, self._is_traceable = body, True
        self._op = composite_many(self._stretch)

    def _stretch(self, *tensors: Tensor) -> Sequence[Tensor]:
        results: Sequence[Tensor] = self._body.run({}, *tensors)
        return results

    def __call__(self, *tensors: Tensor) -> Sequence[Tensor]:
        is_tried = self._is_traceable and not any(issubclass(kind, Structured) for kind in {*map(type, tensors)})
        if is_tried and self._traces(tuple([tensor._value.spec for tensor in tensors])):
            return self._op.many(*tensors)
        results = self._stretch(*tensors)  # If the inputs are at fault, this says how.
        self._is_traceable &= not is_tried
        return results

    def _traces(self, specs: tuple[Spec, ...]) -> bool:
        if not all(spec.dtype.is_float for spec in specs):  # A trace has today's rules, and integers had others.
            return False
        try:
            with lock:
                op = recorded_op(self._op, (), specs)
        except Exception:
            return False
        return bool(op.family.made <= _MAX_TRACES)


def joined(body: Body) -> Body:
    """The same results, for a run without gradients."""
    if body.changed or body.sources:
        return body
    calls: list[Call] = []
    for is_plain, group in itertools.groupby(zip(body.calls, body.last_uses), lambda pair: _is_plain(pair[0])):
        own, last_uses = zip(*group)
        ended = set[int | None](itertools.chain([None], *last_uses))
        given = [number for call in own for number in call.results if number not in ended]
        if not is_plain or len(own) < _SHORTEST or not given:
            calls += own
            continue
        inner = Body([], list(own), list(map(Reference, given)))
        stretch = _Stretch(dataclasses.replace(inner, arguments=inner.reads))
        calls.append(Call(stretch, list(map(Reference, inner.reads)), {}, given))
    return dataclasses.replace(body, calls=calls)
