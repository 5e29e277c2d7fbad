"""The area under the ROC curve, kept from run to run in persistable histograms."""

from __future__ import annotations

from typing import Any

from proa import tensor
from proa._engine.core import old_rules, views
from proa._engine.core.primitives.elementwise import astype, where
from proa._engine.core.primitives.lookup import checked, scatter
from proa._engine.core.primitives.movement import reshaped
from proa._engine.core.tensor import Tensor, filled, scalar, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib.programs.parameters import create_global_var
from proa._lib.programs.record import record
from proa._lib.programs.variable import Variable
from proa.utils import unique_name


def _area(positive: Tensor, negative: Tensor) -> Tensor:
    """From counts by ascending score. A positive wins against the negatives below it, and half of those beside it."""
    positive, negative = astype(positive, dtypes.float64), astype(negative, dtypes.float64)
    wins = tensor.sum(positive * (tensor.cumsum(negative, 0) - negative * 0.5), 0, keepdim=True)
    pairs = tensor.sum(positive, 0, keepdim=True) * tensor.sum(negative, 0, keepdim=True)
    return where(pairs > 0, wins / pairs, scalar(0, dtypes.float64))


@old_rules.current
def _recent(ring: Tensor, counts: Tensor, steps: int) -> Tensor:
    """Add a batch to `ring` and give the sum of the last `steps`. It holds those, their sum and a count of batches."""
    if not steps:
        views.write(ring, (ring + counts)._value)
        return reshaped(wrap(ring._value), counts.shape)
    flat = wrap(ring._value)
    batches = scatter(reshaped(flat[: steps * counts.size], [steps, counts.size]), flat[-1:] % steps,
                      reshaped(counts, [1, counts.size]), axis=0, add=False)  # fmt: skip
    total = tensor.sum(batches, 0)
    views.write(ring, tensor.concat([reshaped(batches, [batches.size]), total, flat[-1:] + 1])._value)
    return total


def _auc(input: Tensor, label: Tensor, state: list[Tensor], thresholds: int, steps: int) -> tuple[Tensor, Tensor]:
    score = reshaped(wrap(input._value)[..., -1:], [label.size])
    bins = checked("auc: score times num_thresholds", astype(score * thresholds, dtypes.int64), thresholds + 1)
    label, none = reshaped(label, [label.size]), filled(Spec((thresholds + 1,), dtypes.int64), 0)
    counts = [scatter(none, bins, astype(kind, dtypes.int64), axis=0, add=True) for kind in (label > 0, label == 0)]
    recent = [_recent(ring, new, steps) for ring, new in zip(state[:2], counts)]
    return _area(*[_recent(total, new, 0) for total, new in zip(state[2:], counts)]), _area(*recent)


def auc(
    input: Variable, label: Variable, curve: str = "ROC", num_thresholds: int = 4095, topk: int = 1,
    slide_steps: int = 1, ins_tag_weight: None = None,
) -> tuple[Any, Any, list[Variable]]:  # fmt: skip
    """The AUC of the last column of `input` over all runs, that over the last `slide_steps`, and four histograms."""
    if curve != "ROC" or ins_tag_weight is not None:
        raise NotImplementedError("auc: a curve other than 'ROC', and ins_tag_weight, are not supported.")
    bins = num_thresholds + 1
    shapes = [[(1 + slide_steps) * bins + bool(slide_steps)]] * 2 + [[1, bins]] * 2
    state = [create_global_var(shape, 0, "int64", name=unique_name.generate("_generated_var")) for shape in shapes]
    total, recent = record("auc", _auc, (input, label, state, num_thresholds, slide_steps), {})
    return total, recent, state
