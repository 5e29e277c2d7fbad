"""The recurrent operators of Ascend scripts, whose weights are [inputs, gates]."""

from __future__ import annotations

from typing import Any

from proa import tensor as paddle
from proa._engine.core.primitives import elementwise as e
from proa._engine.core.tensor import Tensor as Core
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
    recurrent = w[width:]
    for gates in paddle.unbind(paddle.matmul(x, w[:width]) + b):
        i, j, f, o = paddle.split(gates + paddle.matmul(h, recurrent), 4, 1)
        i, j, f, o = e.sigmoid(i), e.tanh(j), e.sigmoid(f + forget_bias), e.sigmoid(o)
        c = f * c + i * j
        squashed = e.tanh(c)
        h = o * squashed
        steps.append((h, h, c, i, j, f, o, squashed))
    return [e.astype(paddle.stack(series), dtype) for series in zip(*steps)]


define({"DynamicRNN": _dynamic_rnn})
