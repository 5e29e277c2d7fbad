"""The recurrent operators of Ascend scripts, whose weights are [inputs, gates]."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
from proa._lib.ops import recurrent
from proa.compat.mindspore.ops._table import define, refuse


def _dynamic_rnn(
    x: Core, w: Core, b: Core, seq_length: None, init_h: Core, init_c: Core, *, cell_type: str = "LSTM",
    direction: str = "UNIDIRECTIONAL", cell_depth: int = 1, use_peephole: bool = False, keep_prob: float = 1.0,
    cell_clip: float = -1.0, num_proj: int = 0, time_major: bool = True, activation: str = "tanh",
    forget_bias: float = 0.0, is_training: bool = True,
) -> Any:  # fmt: skip
    """An LSTM over `x` [T, N, inputs], with its gates in the order input, candidate, forget, output.

    The results are, for each step, the output twice, the cell, the four gates and the cell's tanh.
    """
    refuse(
        "DynamicRNN", seq_length=(seq_length, None), cell_type=(cell_type, "LSTM"), cell_depth=(cell_depth, 1),
        direction=(direction, "UNIDIRECTIONAL"), use_peephole=(use_peephole, False), keep_prob=(keep_prob, 1.0),
        cell_clip=(cell_clip, -1.0), num_proj=(num_proj, 0), time_major=(time_major, True),
        activation=(activation, "tanh"),
    )  # fmt: skip
    dtype, width, steps = b.dtype, x.shape[2], []
    x, w, b, h, c = (e.widened(each) for each in (x, w, b, init_h[0], init_c[0]))
    own = w[width:]
    for gates in paddle.unbind(paddle.matmul(x, w[:width]) + b):
        i, j, f, o = paddle.split(gates + paddle.matmul(h, own), 4, 1)
        i, j, f, o = e.sigmoid(i), e.tanh(j), e.sigmoid(f + forget_bias), e.sigmoid(o)
        c = f * c + i * j
        squashed = e.tanh(c)
        h = o * squashed
        steps.append((h, h, c, i, j, f, o, squashed))
    return [e.astype(paddle.stack(series), dtype) for series in zip(*steps)]


def _dynamic_gru(
    x: Core, weight_input: Core, weight_hidden: Core, bias_input: Any, bias_hidden: Any, seq_length: None, init_h: Core,
    *, direction: str = "UNIDIRECTIONAL", cell_depth: int = 1, keep_prob: float = 1.0, cell_clip: float = -1.0,
    num_proj: int = 0, time_major: bool = True, activation: str = "tanh", gate_order: str = "rzh",
    reset_after: bool = True, is_training: bool = True,
) -> Any:  # fmt: skip
    """A GRU over [T, N, inputs]. Gives the outputs twice, the three gates, and the state's share of the last."""
    refuse(
        "DynamicGRUV2", seq_length=(seq_length, None), cell_depth=(cell_depth, 1), keep_prob=(keep_prob, 1.0),
        direction=(direction, "UNIDIRECTIONAL"), cell_clip=(cell_clip, -1.0), num_proj=(num_proj, 0),
        time_major=(time_major, True), activation=(activation, "tanh"), reset_after=(reset_after, True),
    )  # fmt: skip
    x, first, second, h = map(e.widened, (x, weight_input, weight_hidden, init_h))
    reset_at, steps = gate_order.index("r"), []
    for gates in paddle.unbind(paddle.matmul(x, first) + (0 if bias_input is None else bias_input)):
        own = paddle.split(paddle.matmul(h, second) + (0 if bias_hidden is None else bias_hidden), 3, 1)
        given = paddle.split(gates, 3, 1)
        reset, update = (e.sigmoid(given[at] + own[at]) for at in (reset_at, 1 - reset_at))
        new = e.tanh(given[2] + reset * own[2])
        h = new + update * (h - new)
        steps.append((h, h, update, reset, new, own[2]))
    return [e.astype(paddle.stack(series), init_h.dtype) for series in zip(*steps)]


def _lstm(
    input: Core, h: Core, c: Core, w: Core, *, input_size: int, hidden_size: int, num_layers: int, has_bias: bool,
    bidirectional: bool, dropout: float, proj_size: int = 0,
) -> Any:  # fmt: skip
    """One layer over `input` [T, N, inputs], with its two weights and then one bias or two in the flat `w`."""
    refuse("LSTM", num_layers=(num_layers, 1), bidirectional=(bidirectional, False), proj_size=(proj_size, 0))
    rows = 4 * hidden_size
    first, second, biases = paddle.split(w.flatten(), [rows * input_size, rows * hidden_size, -1])
    bias = biases.reshape([-1, rows]).sum(0) if has_bias else paddle.zeros([rows], w.dtype)
    weights, states, outputs = (first.reshape([rows, -1]), second.reshape([rows, -1]), bias, bias * 0), [h[0], c[0]], []
    for x in paddle.unbind(input):
        states = recurrent.step(x, *weights, *states, cell=recurrent.lstm_cell, name="LSTM", widths=(hidden_size,) * 2)
        outputs.append(states[0])
    return paddle.stack(outputs), states[0][None], states[1][None], *[paddle.zeros([1, 1])] * 2


define({"DynamicRNN": _dynamic_rnn, "DynamicGRUV2": _dynamic_gru, "LSTM": _lstm})
