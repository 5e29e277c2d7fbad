"""The best path through a linear-chain conditional random field."""

from __future__ import annotations

from proa import tensor
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import ShapeError
from proa.nn import Layer


def _longest(potentials: Tensor, transitions: Tensor, lengths: Tensor) -> int:
    shape = potentials.shape
    if len(shape) != 3 or transitions.shape != [shape[2]] * 2 or lengths.shape != shape[:1]:
        raise ShapeError(
            "viterbi_decode: expected potentials [batch, steps, tags], transitions [tags, tags] and lengths [batch], "
            f"got {shape}, {transitions.shape} and {lengths.shape}."
        )
    counts = lengths.numpy()  # The shape of the paths depends on them.
    if counts.min() < 0 or not 1 <= counts.max() <= shape[1]:
        raise ValueError(f"viterbi_decode: lengths must be from 0 to {shape[1]} and not all 0, got {counts}.")
    return int(counts.max())


def viterbi_decode(
    potentials: Tensor, transition_params: Tensor, lengths: Tensor, include_bos_eos_tag: bool = True,
    name: str | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """The score [batch] and the tags [batch, longest] of each sequence's best path, padded with zeros.

    `transition_params[i, j]` scores tag j after tag i. With `include_bos_eos_tag`, its last row also scores the
    first tag of a path, and the row before that the last tag.
    """
    steps = _longest(potentials, transition_params, lengths)
    potentials, transitions, ends = potentials.detach(), transition_params.detach(), lengths.unsqueeze(1)
    scores = potentials[:, 0] + transitions[-1] if include_bos_eos_tag else potentials[:, 0]
    origins = []
    for step in range(1, steps):
        candidates = scores.unsqueeze(2) + transitions
        origins.append(candidates.argmax(1))
        scores = tensor.where(ends > step, candidates.max(1) + potentials[:, step], scores)
    if include_bos_eos_tag:
        scores = tensor.where(ends > 0, scores + transitions[-2], scores)
    tags = [scores.argmax(1, keepdim=True)]
    for step in range(steps - 1, 0, -1):
        tags.append(tensor.where(ends > step, tensor.take_along_axis(origins[step - 1], tags[-1], 1), tags[-1]))
    inside = tensor.arange(steps, dtype=lengths.dtype) < ends
    return scores.max(1), tensor.concat(tags[::-1], 1) * inside.astype("int64")


class ViterbiDecoder(Layer):
    """`viterbi_decode` with given transitions."""

    def __init__(self, transitions: Tensor, include_bos_eos_tag: bool = True, name: str | None = None) -> None:
        super().__init__()
        self.transitions, self.include_bos_eos_tag, self.name = transitions, include_bos_eos_tag, name

    def forward(self, potentials: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        return viterbi_decode(potentials, self.transitions, lengths, self.include_bos_eos_tag)
