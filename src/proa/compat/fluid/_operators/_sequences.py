"""The operators of sequences and recurrent layers."""

from __future__ import annotations

import functools
from typing import Any

from proa._lib.programs import hooks
from proa._lib.programs.layer_call import state_of
from proa._lib.programs.record import declared
from proa._lib.programs.results import rows_like
from proa.compat.fluid import layers
from proa.compat.fluid._operators._table import rule
from proa.compat.fluid.layers import _crf, _sequence_recurrent, _sequence_windows
from proa.compat.fluid.layers._steps import Gru, Lstm, named

_BY_NUMBER = ("identity", "sigmoid", "tanh", "relu")
_CLASSES = {"LSTM": "LSTM", "GRU": "GRU", "RNN_TANH": "SimpleRNN", "RNN_RELU": "SimpleRNN"}


def _lstm(
    Input: Any, Weight: Any, Bias: Any, H0: Any = None, C0: Any = None, is_reverse: bool = False,
    gate_activation: str = "sigmoid", cell_activation: str = "tanh", candidate_activation: str = "tanh",
) -> Any:  # fmt: skip
    acts: list[Any] = [named("lstm", act) for act in (gate_activation, cell_activation, candidate_activation)]
    return _sequence_recurrent.lstm_with(Input, [Weight], Bias, H0, C0, Lstm("cifo", *acts), is_reverse)


def _gru(
    Input: Any, Weight: Any, Bias: Any = None, H0: Any = None, is_reverse: bool = False, activation: str = "tanh",
    gate_activation: str = "sigmoid", origin_mode: bool = False,
) -> Any:  # fmt: skip
    cell = Gru("ur", named("gru", gate_activation), named("gru", activation), origin_mode)
    return _sequence_recurrent.gru_with(Input, Weight, Bias, H0, cell, is_reverse)


def _gru_unit(
    Input: Any, HiddenPrev: Any, Weight: Any, Bias: Any = None, activation: int = 2, gate_activation: int = 1,
    origin_mode: bool = False,
) -> Any:  # fmt: skip
    gate, candidate = (named("gru_unit", _BY_NUMBER[number]) for number in (gate_activation, activation))
    return _sequence_recurrent._gru_unit(Input, HiddenPrev, Weight, Bias, Gru("ur", gate, candidate, origin_mode))


@functools.lru_cache(64)
def _recurrent_layer(mode: str, training: bool, **options: Any) -> tuple[Any, list[int]]:
    """The call of a built-in layer, and where each of its tensors is in the operator's list."""
    more = {"activation": mode[4:].lower()} if mode.startswith("RNN") else {}
    call = hooks.api().layers.rebuilt({"class": _CLASSES[mode], "options": options | more}, "forward", training)
    cells = call.layer._cells()
    listed = [getattr(cell, f"{kind}_{side}") for kind in ("weight", "bias") for cell in cells for side in ("ih", "hh")]
    places = {id(tensor): place for place, tensor in enumerate(listed)}
    return call, [places[id(tensor)] for tensor in state_of(call.layer)]


def _rnn(
    Input: Any, weights: list[Any], states: list[Any], mode: str, hidden_size: int, num_layers: int = 1,
    is_bidirec: bool = False, dropout_prob: float = 0.0, is_test: bool = False, SequenceLength: Any = None,
) -> Any:  # fmt: skip
    call, places = _recurrent_layer(
        mode, not is_test, input_size=Input.shape[-1], hidden_size=hidden_size, num_layers=num_layers,
        direction="bidirect" if is_bidirec else "forward", time_major=True, dropout=dropout_prob,
    )  # fmt: skip
    first = tuple(states) if mode == "LSTM" else states[0]
    outputs, last = call([weights[place] for place in places], Input, first, SequenceLength)
    return outputs, last if mode == "LSTM" else [last]


def _sequence_conv(X: Any, Filter: Any, contextLength: int, contextStart: int = 0, contextStride: int = 1) -> Any:
    if contextStride != 1:
        raise NotImplementedError("The operator 'sequence_conv' needs contextStride=1.")
    arguments = X, Filter, None, contextStart, contextLength
    return declared(_sequence_windows._sequence_conv, arguments, rows_like(X, Filter.shape[1]))


def _ctc_align(
    Input: Any, blank: int = 0, merge_repeated: bool = True, InputLength: Any = None, padding_value: int = 0
) -> Any:
    if not merge_repeated:
        raise NotImplementedError("The operator 'ctc_align' is not supported with merge_repeated=False.")
    ids = Input if InputLength is None else layers.unsqueeze(Input, [2])
    scores = layers.one_hot(ids, int(Input.numpy().max(initial=0)) + 1)
    return layers.ctc_greedy_decoder(scores, blank, InputLength, padding_value)


def _sequence_pad(X: Any, PadValue: Any, padded_length: int = -1) -> Any:
    return layers.sequence_pad(X, PadValue, None if padded_length < 0 else padded_length)


def _sequence_mask(X: Any, maxlen: Any = -1, dtype: Any = "int64") -> Any:
    return layers.sequence_mask(X, None if type(maxlen) is int and maxlen < 0 else maxlen, dtype)


rule("lstm", _lstm, "", "Hidden Cell", ignored="use_peepholes")  # which the size of the bias tells
rule("gru", _gru, "", "Hidden")
rule("gru_unit", _gru_unit, "", "Hidden ResetHiddenPrev Gate")
rule("lstm_unit", _sequence_recurrent._lstm_unit, "X:gates C_prev:c", "H C")
rule("rnn", _rnn, "WeightList*:weights PreState*:states", "Out State*", ignored="input_size seed")
rule("sequence_conv", _sequence_conv, "")
rule("row_conv", _sequence_windows._row_conv, "X:x Filter:weight")
rule(
    "im2sequence", layers.im2sequence, "X:input Y:input_image_size kernels:filter_size strides:stride paddings:padding"
)
rule("crf_decoding", _crf.decoding_with, "Emission:input Transition:weight Label:label Length:length", "ViterbiPath")
rule("linear_chain_crf", _crf.costs_with, "Emission:input Transition:weight Label:label Length:length", "LogLikelihood")
rule(
    "chunk_eval", layers.chunk_eval, "Inference:input Label:label SeqLength:seq_length",
    "Precision Recall F1-Score NumInferChunks NumLabelChunks NumCorrectChunks",
)  # fmt: skip
rule("warpctc", layers.warpctc, "Logits:input Label:label LogitsLength:input_length LabelLength:label_length", "Loss")
rule("ctc_align", _ctc_align, "", "Output OutputLength")
rule("lod_reset", layers.lod_reset, "X:x Y:y")
rule("sequence_softmax", layers.sequence_softmax, "X:input", ignored="data_format")
rule("sequence_concat", layers.sequence_concat, "X*:input")
rule("sequence_expand", layers.sequence_expand, "X:x Y:y")
rule("sequence_expand_as", layers.sequence_expand_as, "X:x Y:y")
rule("sequence_reshape", layers.sequence_reshape, "X:input")
rule("sequence_reverse", layers.sequence_reverse, outputs="Y")
rule("sequence_slice", layers.sequence_slice, "X:input Offset:offset Length:length")
rule("sequence_enumerate", layers.sequence_enumerate, "X:input")
rule("sequence_unpad", layers.sequence_unpad, "X:x Length:length")
rule("sequence_pad", _sequence_pad, "", "Out Length")
rule("sequence_mask", _sequence_mask, "MaxLenTensor:maxlen out_dtype:dtype", "Y")
