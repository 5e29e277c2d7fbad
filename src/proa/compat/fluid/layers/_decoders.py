"""Generating sequences step by step in a program. The loop and the beam search are those of `proa.nn`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from proa import nn, tensor
from proa._engine.core.primitives.lookup import take
from proa._engine.core.tensor import Tensor, scalar
from proa._engine.ir import dtypes
from proa._lib.programs.op import op
from proa._lib.programs.record import declared
from proa._lib.programs.results import Result
from proa._lib.trees import leaves, mapped, refilled
from proa.compat.fluid.initializer import _seeded
from proa.nn import Decoder, dynamic_decode, functional

__all__ = [
    "Decoder", "BeamSearchDecoder", "dynamic_decode", "DecodeHelper", "TrainingHelper", "GreedyEmbeddingHelper",
    "SampleEmbeddingHelper", "BasicDecoder",
]  # fmt: skip


def _core(beams: int, start: int = 0, end: int = 0) -> nn.BeamSearchDecoder:
    return nn.BeamSearchDecoder(None, start, end, beams)


@op
def _first_beams(states: list[Tensor], beams: int, start: int) -> Any:
    return _core(beams, start).initialize(states)


@op
def _next_beams(logits: Tensor, states: list[Tensor], beam_state: list[Tensor], end: int) -> Any:
    core = _core(logits.shape[1], 0, end)
    return core._beam_search_step(logits, logits, states, core.StateWrapper(None, *beam_state))


@op
def _merge_beams(x: Tensor) -> Tensor:
    return tensor.flatten(x, 0, 1)


def _split_beams(x: Tensor, beams: int) -> Tensor:
    return _core(beams)._split_batch_beams(x)


class BeamSearchDecoder(nn.BeamSearchDecoder):
    """Follows the `beam_size` likeliest sequences. A step is `embedding_fn`, `cell`, and `output_fn` to logits."""

    def _split_batch_beams(self, x: Tensor) -> Tensor:
        return declared(_split_beams, (x, self.beam_size), Result([-1, self.beam_size, *x.shape[1:]], x.dtype))

    def _merge_batch_beams(self, x: Tensor) -> Tensor:
        return _merge_beams(x)

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        """Only the first beam is alive at the start, so that the beams differ."""
        ids, state, _ = _first_beams(leaves(initial_cell_states), self.beam_size, self.start_token)
        state = state._replace(cell_states=refilled(initial_cell_states, state.cell_states))
        return self._embedded(ids), state, state.finished

    def _beam_search_step(self, time: Tensor, logits: Tensor, next_cell_states: Any, beam_state: Any) -> Any:
        output, state = _next_beams(logits, leaves(next_cell_states), list(beam_state[1:]), self.end_token)
        return output, state._replace(cell_states=refilled(next_cell_states, state.cell_states))

    def finalize(self, outputs: Any, final_states: Any, sequence_lengths: Any) -> tuple[Any, Any]:
        """The tokens [steps, batch, beams] of the beams that survived."""
        ids = outputs.predicted_ids
        return declared(functional.gather_tree, (ids, outputs.parent_ids), Result(ids.shape, ids.dtype)), final_states


class DecodeHelper:
    """Chooses the tokens and the next inputs of a `BasicDecoder`."""

    def initialize(self) -> tuple[Any, Tensor]:
        """The first inputs, and which sequences are already finished."""
        raise NotImplementedError(f"{type(self).__name__} must define initialize.")

    def sample(self, time: Tensor, outputs: Tensor, states: Any) -> Tensor:
        """A token for each sequence; unless a subclass says otherwise, the likeliest."""
        return tensor.argmax(outputs, -1)

    def next_inputs(self, time: Tensor, outputs: Any, states: Any, sample_ids: Tensor) -> tuple[Tensor, Any, Any]:
        """Which sequences are finished, and the next inputs and states."""
        raise NotImplementedError(f"{type(self).__name__} must define next_inputs.")


def _input_at(x: Tensor, time: Any, axis: int) -> Tensor:
    """Zeros after the last step."""
    return take(x, scalar(int(time), dtypes.int64), axis=axis)


class TrainingHelper(DecodeHelper):
    """Feeds the given `inputs`, whatever is sampled."""

    def __init__(self, inputs: Any, sequence_length: Tensor, time_major: bool = False) -> None:
        self.inputs, self.sequence_length, self.time_major = inputs, sequence_length, time_major

    def _at(self, time: Any) -> Any:
        axis = int(not self.time_major)
        return mapped(
            lambda x: declared(_input_at, (x, time, axis), Result([x.shape[1 - axis], *x.shape[2:]], x.dtype)),
            self.inputs,
        )

    def initialize(self) -> tuple[Any, Tensor]:
        """The first step of the inputs, and which sequences are empty."""
        return self._at(0), self.sequence_length == 0

    def next_inputs(self, time: Tensor, outputs: Any, states: Any, sample_ids: Tensor) -> tuple[Tensor, Any, Any]:
        """Which sequences end here, the next step of the inputs, and the states."""
        return tensor.cast(self.sequence_length, "int64") <= time + 1, self._at(time + 1), states


class GreedyEmbeddingHelper(DecodeHelper):
    """Feeds `embedding_fn` of the likeliest tokens, from `start_tokens` until `end_token`."""

    def __init__(self, embedding_fn: Callable[[Tensor], Any], start_tokens: Tensor, end_token: int) -> None:
        self.embedding_fn, self.start_tokens, self.end_token = embedding_fn, start_tokens, end_token

    def initialize(self) -> tuple[Any, Tensor]:
        """The embedded start tokens; no sequence is finished."""
        return self.embedding_fn(self.start_tokens), tensor.zeros_like(tensor.flatten(self.start_tokens), "bool")

    def next_inputs(self, time: Tensor, outputs: Any, states: Any, sample_ids: Tensor) -> tuple[Tensor, Any, Any]:
        """Which tokens are the end, their embeddings, and the states."""
        return sample_ids == self.end_token, self.embedding_fn(sample_ids), states


@op
def _sampled(logits: Tensor, seed: int | None) -> Tensor:
    with _seeded(seed):
        return tensor.flatten(tensor.multinomial(functional.softmax(logits.detach())))


class SampleEmbeddingHelper(GreedyEmbeddingHelper):
    """As `GreedyEmbeddingHelper`, but draws each token from the softmax of the logits over `softmax_temperature`."""

    def __init__(
        self, embedding_fn: Callable[[Tensor], Any], start_tokens: Tensor, end_token: int,
        softmax_temperature: float | None = None, seed: int | None = None,
    ) -> None:  # fmt: skip
        super().__init__(embedding_fn, start_tokens, end_token)
        self.softmax_temperature, self.seed = softmax_temperature, seed

    def sample(self, time: Tensor, outputs: Tensor, states: Any) -> Tensor:
        """A random token for each sequence."""
        return _sampled(outputs / (self.softmax_temperature or 1.0), self.seed)


class BasicDecoder(Decoder):
    """A step is `cell`, `output_fn`, and `helper` for the tokens and the next inputs."""

    class OutputWrapper(NamedTuple):
        """One step's outputs and tokens."""

        cell_outputs: Any
        sample_ids: Tensor

    def __init__(self, cell: Any, helper: DecodeHelper, output_fn: Any = None) -> None:
        self.cell, self.helper, self.output_fn = cell, helper, output_fn

    def initialize(self, initial_cell_states: Any) -> tuple[Any, Any, Tensor]:
        """The helper's first inputs, these states, and which sequences are already finished."""
        inputs, finished = self.helper.initialize()
        return inputs, initial_cell_states, finished

    def step(self, time: Tensor, inputs: Any, states: Any, **kwargs: Any) -> tuple[Any, Any, Any, Tensor]:
        """The outputs, the next states, the next inputs, and which sequences are finished."""
        outputs, states = self.cell(inputs, states, **kwargs)
        outputs = outputs if self.output_fn is None else self.output_fn(outputs)
        ids = self.helper.sample(time=time, outputs=outputs, states=states)
        finished, inputs, states = self.helper.next_inputs(time=time, outputs=outputs, states=states, sample_ids=ids)
        return self.OutputWrapper(outputs, ids), states, inputs, finished
