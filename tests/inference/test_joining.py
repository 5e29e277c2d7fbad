"""A predictor joins calls into single ops, which changes neither its results nor how often it plans."""

import json

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import inference, nn
from proa._engine.ir import profile
from proa.static import InputSpec


class EveryKind(nn.Layer):
    def __init__(self):
        super().__init__()
        self.convolutions = nn.Sequential(
            nn.Conv2D(3, 8, 3, 2, 1), nn.BatchNorm2D(8), nn.ReLU(), nn.Conv2D(8, 8, 3, 1, "SAME", groups=8),
            nn.GroupNorm(2, 8), nn.ReLU6(), nn.MaxPool2D(2, ceil_mode=True), nn.LeakyReLU(), nn.AvgPool2D(3, 1, 1),
        )  # fmt: skip
        self.tokens = nn.Sequential(nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU(), nn.Dropout(0.5), nn.Mish(), nn.Silu())

    def forward(self, x):
        x = self.convolutions(x)
        x = F.hardswish(x) * F.hardsigmoid(F.adaptive_avg_pool2d(x, 1)) - F.swish(x).mean([2, 3], keepdim=True)
        x = self.tokens(x.flatten(2).transpose([0, 2, 1]))
        x = F.softmax(x @ x.transpose([0, 2, 1]) / 3, -1) @ proa.concat([x, 1 - 2 * -x], 2)
        x = proa.maximum(proa.tanh(x), F.sigmoid(x).sqrt()) + proa.minimum(x.exp(), proa.scale(x, 2.0).clip(0, 1))
        return x.unsqueeze(1).squeeze(1).reshape([0, -1])


def saved(net, folder, shape, *, as_paddle_would=False):
    proa.jit.save(net.eval(), str(folder / "net"), [InputSpec(shape)])
    if as_paddle_would:
        document = json.loads((folder / "net.json").read_text())
        del document["proa"]
        (folder / "net.json").write_text(json.dumps(document))
    return inference.create_predictor(inference.Config(str(folder / "net")))


@pytest.mark.parametrize("as_paddle_would", [False, True])
def test_changing_sizes_give_the_layers_bits_from_few_plans(tmp_path, monkeypatch, as_paddle_would):
    predictor = saved(EveryKind(), tmp_path, [None, 3, None, None], as_paddle_would=as_paddle_would)
    inputs = [proa.randn([2 + n % 3, 3, 17 + n, 40 - n]) for n in range(20)]
    layer = proa.jit.load(str(tmp_path / "net"))
    expected = [layer(x).numpy() for x in inputs]
    monkeypatch.setattr(profile, "active", profile.Profile())
    for x, wanted in zip(inputs, expected):
        np.testing.assert_array_equal(predictor.run([x])[0].numpy(), wanted)
    assert sum(profile.active.plans.values()) <= 8
    assert any("stretch" in reason for reason, _ in profile.active.plans)


class Noisy(nn.Layer):
    def forward(self, x):
        return F.relu(F.dropout(F.relu(x + 1) * 2, 0.5, training=True)) + 1


def test_dropout_that_stays_on_draws_anew(tmp_path):
    predictor = saved(Noisy(), tmp_path, [None])
    first, second = (predictor.run([proa.ones([200])])[0].numpy() for _ in range(2))
    assert set(first) == set(second) == {1, 9} and (first != second).any()


def test_an_input_that_does_not_fit_is_explained_and_does_no_harm(tmp_path):
    predictor = saved(net := EveryKind(), tmp_path, [None, 3, None, None])
    with pytest.warns(UserWarning), pytest.raises(ValueError, match="conv2d"):
        predictor.run([proa.ones([1, 4, 9, 9])])
    np.testing.assert_array_equal(predictor.run([x := proa.randn([1, 3, 9, 9])])[0].numpy(), net(x).numpy())


def test_large_outputs_are_copies_of_their_own(tmp_path):
    predictor = saved(nn.ReLU(), tmp_path, [None, 1024])
    output, kept = predictor.get_output_handle(predictor.get_output_names()[0]), []
    for number in range(1, 6):
        predictor.run([proa.full([512, 1024], float(number))])
        output.copy_to_cpu()[:] = 0
        kept.append(output.copy_to_cpu()[3:])
    assert [(type(part), part.min(), part.max()) for part in kept] == [(np.ndarray, n, n) for n in range(1, 6)]
