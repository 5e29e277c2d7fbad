"""Generating sequences step by step."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from proa import tensor
from proa._engine.core import old_rules
from proa._engine.core.tensor import Tensor
from proa._lib.mode import in_dynamic_mode
from proa._lib.programs.gathering import gathered_turns, size_of
from proa._lib.programs.rewriting import called
from proa._lib.trees import tree_map
from proa.nn import functional as F

_NEVER = -1e9
_mapped = tree_map((list, tuple, Mapping))


def _chosen(flags: Tensor, x: Tensor, otherwise: Tensor) -> Tensor:
    return tensor.where(tensor.unsqueeze(flags, list(range(flags.ndim, x.ndim))), x, otherwise)


class Decoder:
    """What `dynamic_decode` drives."""

    def initialize(self, inits: Any) -> tuple[Any, Any, Tensor]:
        """The first inputs and states, and which sequences are already finished."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize.")

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        """The outputs, the next states, the next inputs, and which sequences are finished."""
        raise NotImplementedError(f"{type(self).__name__} must define step.")

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The results, from the outputs of all steps with time first."""
        return outputs, final_states

    @property
    def tracks_own_finished(self) -> bool:
        """Whether `step` reorders sequences, and so keeps their flags and lengths itself."""
        return False


class BeamSearchDecoder(Decoder):
    """Follows the `beam_size` likeliest sequences. A step is `embedding_fn`, `cell`, and `output_fn` to logits."""

    class OutputWrapper(NamedTuple):
        """One step's log-probabilities, tokens and parent beams, each [batch, beams]."""

        scores: Tensor
        predicted_ids: Tensor
        parent_ids: Tensor

    class StateWrapper(NamedTuple):
        """What is known of each beam; all begin with the axes [batch, beams]."""

        cell_states: Any
        log_probs: Tensor
        finished: Tensor
        lengths: Tensor

    def __init__(
        self,
        cell: Any,
        start_token: int,
        end_token: int,
        beam_size: int,
        embedding_fn: Any = None,
        output_fn: Any = None,
    ) -> None:
        self.cell, self.embedding_fn, self.output_fn = cell, embedding_fn, output_fn
        self.start_token, self.end_token, self.beam_size = start_token, end_token, beam_size

    @staticmethod
    def tile_beam_merge_with_batch(x: Tensor, beam_size: int) -> Tensor:
        """[batch, ...] as [batch * beam_size, ...], for tensors that the cell reads besides its states."""
        return tensor.repeat_interleave(x, beam_size, 0)

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return tensor.reshape(x, [-1, self.beam_size, *(size_of(x, axis) for axis in range(1, x.ndim))])

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return tensor.flatten(x, 0, 1)

    def _expand_to_beam_size(self, x: Tensor) -> Tensor:
        return self._split_batch_beams(self.tile_beam_merge_with_batch(x, self.beam_size))

    def _embedded(self, ids: Tensor) -> Any:
        return ids if self.embedding_fn is None else self.embedding_fn(ids)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        """Only the first beam is alive at the start, so that the beams differ."""
        found: list[Tensor] = []
        _mapped(found.append, initial_cell_states)
        shape = [size_of(found[0], 0), self.beam_size]
        scores = tensor.full(shape, _NEVER) * (tensor.arange(self.beam_size) > 0)
        finished, states = tensor.zeros(shape, "bool"), _mapped(self._expand_to_beam_size, initial_cell_states)
        state = self.StateWrapper(states, scores, finished, tensor.zeros(shape, "int64"))
        return self._embedded(tensor.full(shape, self.start_token, "int64")), state, finished

    @old_rules.current
    def _beam_search_step(
        self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: Any
    ) -> tuple[Any, Any]:
        batch, beams, words = size_of(logits, 0), self.beam_size, size_of(logits, 2)
        only_end = tensor.cast(tensor.arange(words) != self.end_token, logits.dtype) * _NEVER
        gains = tensor.where(tensor.unsqueeze(beam_state.finished, 2), only_end, F.log_softmax(logits))
        scores, best = tensor.topk(tensor.flatten(gains + tensor.unsqueeze(beam_state.log_probs, 2), 1), beams)
        parents, ids = best // words, best % words
        rows = tensor.flatten(parents + tensor.unsqueeze(tensor.arange(batch) * beams, 1))
        states, ended, lengths = _mapped(
            lambda x: self._split_batch_beams(tensor.gather(self._merge_batch_beams(x), rows)),
            (next_cell_states, beam_state.finished, beam_state.lengths),
        )
        state = self.StateWrapper(
            states, scores, ended | (ids == self.end_token), lengths + tensor.cast(~ended, "int64")
        )
        return self.OutputWrapper(scores, ids, parents), state

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        """Extend every beam by every token, and keep the best. A finished beam only repeats `end_token`."""
        merged = _mapped(self._merge_batch_beams, (inputs, states.cell_states))
        outputs, cell_states = _mapped(self._split_batch_beams, called(self.cell)(*merged, **kwargs))
        logits = outputs if self.output_fn is None else self.output_fn(outputs)
        output, state = self._beam_search_step(time, logits, cell_states, states)
        return output, state, self._embedded(output.predicted_ids), state.finished

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The tokens [steps, batch, beams] of the beams that survived."""
        return F.gather_tree(outputs.predicted_ids, outputs.parent_ids), final_states

    @property
    def tracks_own_finished(self) -> bool:
        """True."""
        return True


def dynamic_decode(
    decoder: Decoder, inits: Any = None, max_step_num: int | None = None, output_time_major: bool = False,
    impute_finished: bool = False, is_test: bool = False, return_length: bool = False, **kwargs: Any,
) -> tuple[Any, ...]:  # fmt: skip
    """Step `decoder` until all sequences end, or step number `max_step_num`, counted from 0, is done.

    Returns the outputs, the last states and, if asked, the lengths. `impute_finished` holds finished states still.
    """
    # In Paddle's programs the step that ends a sequence is part of it, and in its dynamic mode it is not.
    counts_the_end, tracks = not in_dynamic_mode(), getattr(decoder, "tracks_own_finished", False)

    @old_rules.current
    def advanced(time: Tensor, states: Any, finished: Tensor, lengths: Tensor, new: Any, ending: Tensor) -> Any:
        if tracks:
            states, finished, lengths = new, ending, getattr(new, "lengths", lengths)
        else:
            done = finished if counts_the_end else finished | ending
            states = _mapped(lambda x, y: _chosen(done, x, y), states, new) if impute_finished else new
            finished, lengths = finished | ending, lengths + tensor.cast(~done, "int64")
        goes_on = ~tensor.all(finished)
        return goes_on if max_step_num is None else goes_on & (time < max_step_num), time + 1, states, finished, lengths

    def turn(inputs: Any, time: Tensor, states: Any, finished: Tensor, lengths: Tensor) -> tuple[Any, Any, Any]:
        outputs, new, inputs, ending = called(decoder.step)(time, inputs, states, **kwargs)
        goes_on, *following = advanced(time, states, finished, lengths, new, ending)
        return goes_on, [inputs, *following], outputs

    inputs, states, finished = called(decoder.initialize)(inits)
    first = inputs, tensor.zeros([1], "int64"), states, finished, tensor.zeros_like(finished, "int64")
    (_, _, states, _, lengths), outputs = gathered_turns(turn, first)
    with contextlib.suppress(NotImplementedError):  # A decoder need not have it.
        outputs, states = called(decoder.finalize)(outputs, states, lengths)
    if not output_time_major:
        outputs = _mapped(lambda x: tensor.moveaxis(x, 0, 1), outputs)
    return (outputs, states, lengths) if return_length else (outputs, states)
