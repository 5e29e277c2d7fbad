"""A whole optimizer step as one traced call: clip, decay and update, for every parameter."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from proa._engine.core.autograd.partial import dense
from proa._engine.core.primitive import Call, composite, composite_many
from proa._engine.core.primitives.elementwise import astype, commit, conform, where, widened
from proa._engine.core.primitives.lookup import Rows, merge_rows, scatter, take
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.primitives.reduction import sum_
from proa._engine.core.tensor import Tensor, spec_of
from proa._engine.ir import dtypes


class Formula(NamedTuple):
    """The arithmetic of one parameter's update."""

    rule: Callable[..., Sequence[Tensor]]
    attrs: tuple[tuple[str, Any], ...]
    numbers: tuple[str, ...]  # the rule's, and perhaps "rescale" and "penalty", which act on the gradient first
    slope: Callable[[Tensor], Tensor] | None  # of the regulariser; by default the weight itself
    is_elementwise: tuple[bool, ...]  # for each slot, whether it has the parameter's shape
    has_master: bool  # the last slot is the parameter in float32


class Recipe(NamedTuple):
    """One parameter's part in a step."""

    formula: Formula
    numbers: tuple[int, ...]  # places among the step's numbers
    is_sparse: bool  # the gradient comes as ids and rows
    skips_rows: bool  # rows without a gradient stay as they are


class Clipping(NamedTuple):
    clipped: Callable[[Sequence[Tensor], Sequence[Tensor]], list[Tensor]]
    bounds: tuple[int, ...]  # places among the step's numbers
    members: tuple[int, ...]  # places among the recipes
    keeps_zeros: bool
    rewrites_grad: bool


class Misfit(Exception):
    """The place of a parameter that cannot take its gradient, and the specs of both."""


class Tally(NamedTuple):
    """A number that is state of all the parameters. It advances before the rules see it."""

    place: int
    factor: int | None  # the place of the number that multiplies it; with None it counts


@composite_many
def _updated(param: Tensor, grad: Tensor, *rest: Tensor, formula: Formula) -> list[Tensor]:
    count = len(formula.is_elementwise)
    slots, numbers = rest[:count], dict(zip(formula.numbers, rest[count:]))
    weight = widened(param)
    state = [
        widened(reshaped(slot, ()) if slot.shape == [1] and not is_elementwise else slot)
        for slot, is_elementwise in zip(slots, formula.is_elementwise)
    ]
    if formula.has_master:
        # Where the parameter was written to since the last step, its master copy is out of date.
        master = state.pop()
        weight = where(astype(master, param.dtype) == param, master, weight)
    grad = astype(grad, weight.dtype)
    if "rescale" in numbers:
        grad = grad * numbers.pop("rescale")
    if "penalty" in numbers:
        grad = grad + numbers.pop("penalty") * (formula.slope(weight) if formula.slope else weight)
    results = [*formula.rule(weight, grad, *state, **numbers, **dict(formula.attrs))]
    if formula.has_master:
        results.append(results[0])
    return [conform(reshaped(new, old.shape), spec_of(old)) for new, old in zip(results, (param, *slots), strict=True)]


def _advanced(
    recipe: Recipe, state: list[Tensor], grad: list[Tensor], numbers: list[Tensor], skip: Tensor | None
) -> list[Tensor]:
    """The new parameter and slots, from a dense gradient or from ids and rows, merged if rows are skipped.

    Where `skip` is true they are the old ones.
    """
    numbers = [astype(reshaped(number, ()), dtypes.accumulator(state[0].dtype)) for number in numbers]

    def update(grad: Tensor, param: Tensor, *slots: Tensor) -> list[Tensor]:
        results = _updated.many(param, grad, *slots, *numbers, formula=recipe.formula)
        return results if skip is None else [where(skip, old, new) for old, new in zip((param, *slots), results)]

    if not recipe.skips_rows:
        return update(_dense(state[0], grad), *state)
    has_rows = (True, *recipe.formula.is_elementwise)
    if len(grad) == 1:
        is_used = sum_(astype(grad[0] != 0, dtypes.int32), axes=tuple(range(1, grad[0].ndim))) > 0
        results = update(grad[0], *state)
        return [where(is_used, new, old) if rows else new for new, old, rows in zip(results, state, has_rows)]
    ids = grad[0]
    results = update(grad[1], *[take(old, ids, axis=0) if rows else old for old, rows in zip(state, has_rows)])
    return [
        scatter(old, ids, new, axis=0, add=False) if rows else new for new, old, rows in zip(results, state, has_rows)
    ]


def _dense(param: Tensor, grad: list[Tensor]) -> Tensor:
    return grad[0] if len(grad) == 1 else dense(Rows(spec_of(param).with_dtype(grad[1].dtype), ((grad[0], grad[1]),)))


@functools.lru_cache(64)
def traced_step(recipes: tuple[Recipe, ...], clippings: tuple[Clipping, ...], tallies: tuple[Tally, ...]) -> Call:
    """The call from (each gradient, each parameter followed by its slots, the numbers) to the new state.

    A bool after the numbers says to skip the step, leaving all state as it is. Among the results, the state is
    followed by the tallies, and then by the gradients that clipping rewrites.
    """

    def step(*inputs: Tensor) -> list[Tensor]:
        rest = iter(inputs)
        grads = [[next(rest) for _ in range(1 + recipe.is_sparse)] for recipe in recipes]
        states = [[next(rest) for _ in range(1 + len(recipe.formula.is_elementwise))] for recipe in recipes]
        for index, (grad, (param, *_)) in enumerate(zip(grads, states)):
            if len(grad) == 1 and (grad[0].shape != param.shape or not param.dtype.is_float):
                raise Misfit(index, spec_of(param), spec_of(grad[0]))
        numbers = list(rest)
        skip = numbers.pop() if numbers[-1].dtype is dtypes.bool_ else None
        tallied = []
        for place, factor in tallies:
            old = numbers[place]
            new = numbers[place] = old + 1 if factor is None else old * astype(numbers[factor], old.dtype)
            tallied.append(commit(old, new if skip is None else where(skip, old, new)))
        clipped = {member: clipping for clipping in clippings for member in clipping.members}
        for index, (recipe, grad, (param, *_)) in enumerate(zip(recipes, grads, states)):
            if index in clipped and not clipped[index].keeps_zeros:
                grads[index] = [_dense(param, grad)]
            elif recipe.is_sparse and (recipe.skips_rows or index in clipped):
                grads[index] = list(merge_rows(grad[0], grad[1], param.shape[0]))
        results: list[Tensor] = []
        rewritten = []
        for clipping in clippings:
            limited = clipping.clipped([grads[m][-1] for m in clipping.members], [numbers[b] for b in clipping.bounds])
            for member, new in zip(clipping.members, limited):
                grads[member][-1] = new
                if clipping.rewrites_grad:
                    rewritten += grads[member]
        for recipe, state, grad in zip(recipes, states, grads):
            results += map(commit, state, _advanced(recipe, state, grad, [numbers[n] for n in recipe.numbers], skip))
        return results + tallied + rewritten

    return Call("optimizer step", step)


@composite
def scale_loss(loss: Tensor, scale: Tensor) -> Tensor:
    wide = widened(loss) if loss.dtype.is_float else astype(loss, dtypes.float32)
    return wide * astype(reshaped(scale, ()), wide.dtype)
