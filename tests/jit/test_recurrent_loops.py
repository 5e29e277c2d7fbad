"""Cells of the user's own and decoders are exported as loops, for any batch and length."""

import json

import numpy as np
import pytest

import proa
from proa import jit, nn, static
from proa.static import InputSpec


class Leaky(nn.RNNCellBase):
    state_shape = ((4,), (1,))

    def __init__(self):
        super().__init__()
        self.mix = nn.Linear(7, 4)

    def forward(self, x, states, gain=1.0):
        h = self.mix(proa.concat([x, states[0]], 1)).tanh() * gain
        if h.sum() > 0:
            h = h * 0.5
        return h, (h, states[1] + 1)


class Doubled(nn.GRUCell):
    def forward(self, x, states=None):
        return super().forward(x * 2, states)


class Recurrent(nn.Layer):
    def __init__(self):
        super().__init__()
        self.back, self.both = nn.RNN(Leaky(), is_reverse=True), nn.BiRNN(Doubled(4, 2), Doubled(4, 2), time_major=True)

    def forward(self, x):
        y, (_, steps) = self.back(x, sequence_length=(x[:, :, 0] > 0).sum(1), gain=2.0)
        y, (last, first) = self.both(y.transpose([1, 0, 2]))
        return y + proa.concat([last, first], 1) + steps


class Searching(nn.Layer):
    def __init__(self):
        super().__init__()
        self.start, self.cell, self.table, self.head = (
            nn.Linear(3, 4),
            nn.LSTMCell(4, 4),
            nn.Embedding(6, 4),
            nn.Linear(4, 6),
        )

    def forward(self, x):
        decoder = nn.BeamSearchDecoder(self.cell, 0, 1, 3, self.table, self.head)
        h = self.start(x.mean(1)) * 4
        ids, _, lengths = nn.dynamic_decode(decoder, (h, -h), 5, return_length=True)
        return ids + 10 * lengths.unsqueeze(1)


def inputs():
    rng = np.random.default_rng(0)
    return [rng.standard_normal((batch, steps, 3), "float32") for batch, steps in ((1, 1), (2, 5), (4, 3))]


@pytest.mark.parametrize("as_paddle_would", [False, True])
@pytest.mark.parametrize("kind", [Recurrent, Searching])
def test_the_loaded_model_gives_what_the_layer_does(kind, as_paddle_would, tmp_path):
    proa.seed(1)
    jit.save(net := kind(), tmp_path / "net", [InputSpec([None, None, 3])])
    if as_paddle_would:
        document = json.loads((tmp_path / "net.json").read_text())
        del document["proa"]
        (tmp_path / "net.json").write_text(json.dumps(document))
    loaded = jit.load(tmp_path / "net")
    for x in map(proa.to_tensor, inputs()):
        np.testing.assert_allclose(loaded(x).numpy(), net(x).numpy(), rtol=1e-5, atol=1e-6, strict=True)


def test_a_program_decodes_as_the_layer_does():
    net = Searching()
    wanted = [net(proa.to_tensor(x)).numpy() for x in inputs()]
    proa.enable_static()
    try:
        with static.program_guard(program := static.Program(), static.Program()):
            ids = net(static.data("x", [None, None, 3]))
        found = [static.Executor().run(program, {"x": x}, [ids])[0] for x in inputs()]
    finally:
        proa.disable_static()
    for one, other in zip(found, wanted):
        np.testing.assert_array_equal(one, other)
