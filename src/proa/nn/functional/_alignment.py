"""Losses that sum over all alignments of a transcript with its frames."""

from __future__ import annotations

from collections.abc import Sequence

from proa._engine.core.checks import check_float
from proa._engine.core.primitive import Composite, composite
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.primitives.lookup import checked, take, take_along
from proa._engine.core.primitives.movement import broadcast, concat, pad, positions, reshaped, span, take_slice
from proa._engine.core.primitives.normalization import log_softmax, logsumexp
from proa._engine.core.primitives.recurrent import scan
from proa._engine.core.tensor import Tensor, filled, scalar, spec_of
from proa._engine.ir.errors import ShapeError
from proa._lib.ops.losses import reduced
from proa._lib.ops.numbers import select
from proa._lib.ops.support import check_rank, number
from proa.nn.functional._loss import loss_function

_NEVER = -1e30  # the logarithm of zero, kept finite so that differences are not NaN


def _shifted(x: Tensor, by: int) -> Tensor:
    """`x` moved along its last axis."""
    if abs(by) >= x.shape[-1]:
        return filled(spec_of(x), _NEVER)
    return pad(x, [*[(0, 0)] * (x.ndim - 1), (by, -by)], _NEVER) if by else x


def _log_sum(terms: Sequence[Tensor]) -> Tensor:
    top = terms[0]
    for term in terms[1:]:
        top = e.maximum(top, term)
    first, *rest = [e.exp(term - top) for term in terms]
    return top + e.log(sum(rest, first))


def _advance(reached: Tensor, *edges: Tensor) -> list[Tensor]:
    return [_log_sum([_shifted(reached, by) + edge for by, edge in enumerate(edges)])]


def _retreat(remaining: Tensor, *edges: Tensor) -> list[Tensor]:
    return [_log_sum([_shifted(remaining + edge, -by) for by, edge in enumerate(edges)])]


def _walk(end: Tensor, edges: Sequence[Tensor], *, reverse: bool) -> tuple[Tensor, Tensor]:
    """The summed scores of the partial paths before each step, and after the last."""
    first = end if reverse else select(positions(end.shape, 1) > 0, _NEVER, filled(spec_of(end), 0))
    body, steps = _retreat if reverse else _advance, edges[0].shape[0]
    (stack,) = scan.many(first, *edges, body=body, carries=1, sequences=len(edges), reverse=reverse)
    first = reshaped(first, [1, *first.shape])
    if reverse:
        return concat(take_slice(stack, {0: span(1, steps)}), first, axis=0), take_slice(stack, {0: span(0, 1)})
    return concat(first, take_slice(stack, {0: span(0, steps - 1)}), axis=0), take_slice(
        stack, {0: span(steps - 1, steps)}
    )


def _all_paths(end: Tensor, share: Tensor, *edges: Tensor) -> Tensor:
    """log(sum(exp(score))) over the paths from state 0 to those where `end` [B, S] is 0.

    `edges[k]` [T, B, S] scores a step that arrives from k states before. `share` [B, kinds] scales their gradients.
    """
    return reshaped(logsumexp(_walk(end, edges, reverse=False)[1] + end, axes=(2,)), end.shape[:1])


class _ForwardBackward(Composite):
    """An edge's gradient is the probability that a path takes it: two loops, where autograd would unroll one."""

    def gradient(self, grad: Tensor, out: Tensor, end: Tensor, share: Tensor, *edges: Tensor) -> list[Tensor | None]:
        (before, last), (after, _) = _walk(end, edges, reverse=False), _walk(end, edges, reverse=True)
        total = logsumexp(last + end, axes=(2,))
        factors = reshaped(grad, [grad.size, 1]) * share
        taken = [
            e.masked(total > _NEVER / 2, e.exp(_shifted(before, by) + edge + after - total))
            for by, edge in enumerate(edges)
        ]
        return [None, None, *(part * take_slice(factors, {1: span(by, by + 1)}) for by, part in enumerate(taken))]


_lattice = _ForwardBackward(_all_paths)


def _allowed(where: Tensor, score: Tensor) -> Tensor:
    return select(~where | (score < _NEVER), _NEVER, score)


def _cost(ends: Tensor, steps: Tensor, share: Tensor, stay: Tensor, *moves: Tensor) -> Tensor:
    """Minus `_all_paths`, where each sequence waits in its state after its own number of `steps`."""
    active = positions(stay.shape, 0) < reshaped(steps, [steps.size, 1])
    edges = e.masked(active, stay), *(_allowed(active, move) for move in moves)
    shares = broadcast(share, shape=(steps.size, len(edges)))
    return -_lattice(_allowed(ends, scalar(0, stay.dtype)), shares, *edges)


def _checked(name: str, sizes: tuple[int, int, int], blank: int, labels: Tensor, *lengths: Tensor) -> list[Tensor]:
    """The labels, blank beyond their lengths, and both lengths."""
    batch, frames, classes = sizes
    if labels.ndim != 2 or {labels.shape[0], *(each.size for each in lengths)} != {batch} or not frames:
        shapes = ", ".join(str(each.shape) for each in (labels, *lengths))
        raise ShapeError(f"{name}: expected frames, labels [{batch}, length] and {batch} of each length; got {shapes}.")
    if not 0 <= blank < classes:
        raise ValueError(f"{name}: blank {blank} is out of range [0, {classes}).")
    inputs = checked(f"{name}: input length", reshaped(lengths[0], [batch]), frames + 1)
    outputs = checked(f"{name}: label length", reshaped(lengths[1], [batch]), labels.shape[1] + 1)
    used = select(positions(labels.shape, 1) >= reshaped(outputs, [batch, 1]), blank, labels)
    return [checked(f"{name}: label", used, classes), inputs, outputs]


@composite
def _ctc_loss(x: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, *, options: tuple[int, str, bool]) -> Tensor:
    blank, reduction, by_times = options
    check_float("ctc_loss", spec_of(x))
    (steps, batch, _), states = x.shape, 2 * labels.shape[1] + 1
    state, last = positions([batch, states], 1), reshaped(lengths, [batch, 1]) * 2
    symbols = select(state % 2 == 0, blank, take(labels, reshaped(state // 2, [states]), axis=1))
    logs = log_softmax(e.widened(x), axis=2)
    scores = take_along(logs, broadcast(reshaped(symbols, [1, batch, states]), shape=(steps, batch, states)), 2)
    scores = _allowed(state <= last, scores)
    # A blank may be skipped only between two labels that differ.
    skips = (state % 2 == 1) & (symbols != take(symbols, reshaped(state - 2, [states]), axis=1))
    share = e.astype(reshaped(select(frames == 0, 1, frames), [batch, 1]), scores.dtype)
    share = 1 / share if by_times else filled(spec_of(share), 1)
    loss = _cost((state == last) | (state == last - 1), frames, share, scores, scores, _allowed(skips, scores))
    loss = select(loss > -_NEVER / 2, 0, loss)
    if reduction == "mean":
        loss = loss / e.astype(select(lengths == 0, 1, lengths), loss.dtype)
    return e.astype(reduced("ctc_loss", loss, reduction), x.dtype)


@loss_function
def ctc_loss(
    log_probs: Tensor, labels: Tensor, input_lengths: Tensor, label_lengths: Tensor, blank: int = 0,
    reduction: str = "mean", norm_by_times: bool = False, zero_infinity: bool = False,
) -> Tensor:  # fmt: skip
    """Connectionist temporal classification (Graves et al., 2006) of logits [T, B, classes] and labels [B, length].

    "mean" first divides each loss by its number of labels. `norm_by_times` divides only the gradient, by the
    number of frames. As in Paddle, labels that cannot fit their frames cost 0, whatever `zero_infinity` says.
    """
    check_rank("ctc_loss", log_probs, 3)
    frames, batch, classes = log_probs.shape
    indices = _checked("ctc_loss", (batch, frames, classes), blank, labels, input_lengths, label_lengths)
    return _ctc_loss(log_probs, *indices, options=(blank, reduction, norm_by_times))


@composite
def _rnnt_loss(
    x: Tensor, labels: Tensor, frames: Tensor, lengths: Tensor, fastemit: Tensor, *, blank: int, reduction: str
) -> Tensor:
    check_float("rnnt_loss", spec_of(x))
    batch, steps, states, classes = x.shape
    if labels.shape[1] + 1 != states:
        raise ShapeError(f"rnnt_loss: input {x.shape} needs labels of length {states - 1}, got {labels.shape}.")
    # A step is one diagonal of the grid of frames and labels, whose cells depend only on the diagonal before.
    shape = [steps + states - 1, batch, states]
    step, row, state = (positions(shape, axis) for axis in range(3))
    flat, last = reshaped(e.widened(x), [x.size]), reshaped(lengths, [batch, 1])

    def leaving(origin: Tensor, symbol: Tensor | int) -> Tensor:
        frame = step - origin
        exists = (origin >= 0) & (state <= last) & (frame >= 0) & (frame < reshaped(frames, [batch, 1]))
        index = select(~exists, -1, ((row * steps + frame) * states + origin) * classes + symbol)
        return _allowed(exists, take(flat, index, axis=0))

    edges = leaving(state, blank), leaving(state - 1, pad(labels, [(0, 0), (1, 0)]))
    share = 1 + e.masked(positions([1, 2], 1) == 1, e.astype(fastemit, flat.dtype))
    loss = _cost(positions([batch, states], 1) == last, frames + lengths, share, *edges)
    return e.astype(reduced("rnnt_loss", loss, reduction), x.dtype)


@loss_function
def rnnt_loss(
    input: Tensor, label: Tensor, input_lengths: Tensor, label_lengths: Tensor, blank: int = 0,
    fastemit_lambda: float = 0.001, reduction: str = "mean", name: str | None = None,
) -> Tensor:  # fmt: skip
    """The transducer loss (Graves, 2012) of log-probabilities [B, T, length + 1, classes] and labels [B, length].

    `fastemit_lambda` makes the gradient for emitting a label larger by that fraction.
    """
    check_rank("rnnt_loss", input, 4)
    batch, frames, _, classes = input.shape
    indices = _checked("rnnt_loss", (batch, frames, classes), blank, label, input_lengths, label_lengths)
    return _rnnt_loss(input, *indices, number(fastemit_lambda, input), blank=blank, reduction=reduction)
