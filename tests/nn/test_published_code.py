"""What published models do with layers besides calling them: import, subclass, inspect, copy and rewire."""

import copy
import importlib
import inspect
import itertools
import pickle
from unittest import mock

import numpy as np
import pytest
from support import backend

import proa
from proa import nn
from proa._engine import release

ARGUMENTS = {
    "Conv": (2, 2, 1), "Bilinear": (2, 2, 2), "SpectralNorm": ([2, 2],), "AdaptiveLog": (4, 5, [2]),
    "Transformer": (2, 1, 1, 1, 2), "TransformerEncoderLayer": (2, 1, 2), "TransformerDecoderLayer": (2, 1, 2),
}  # fmt: skip
WRAPPERS = ("RNN", "BiRNN", "TransformerEncoder", "TransformerDecoder")
KINDS = {kind.__name__: kind for kind in vars(nn).values() if isinstance(kind, type) and issubclass(kind, nn.Layer)}


@pytest.fixture(autouse=True)
def _on_numpy():
    with backend("reference"):
        yield


@pytest.mark.parametrize("name", sorted(KINDS.keys() - WRAPPERS))
def test_every_layer_can_be_copied_and_pickled(name):
    parameters = inspect.signature(KINDS[name]).parameters.values()
    usual = [2 for each in parameters if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]
    layer = KINDS[name](
        *ARGUMENTS.get(name, next((ARGUMENTS[key] for key in ARGUMENTS if name.startswith(key)), usual))
    )
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        assert (type(twin), repr(twin), vars(twin).keys()) == (type(layer), repr(layer), vars(layer).keys())
        for new, old in zip(twin.parameters(), layer.parameters(), strict=True):
            assert new is not old and new.tolist() == old.tolist()


@pytest.mark.parametrize(
    ("path", "name", "expected"),
    [
        ("nn.layer.conv", "Conv2D", nn.Conv2D),
        ("nn.layer.norm", "_BatchNormBase", nn.BatchNorm2D.__base__),
        ("nn.functional.loss", "mse_loss", nn.functional.mse_loss),
        ("nn.initializer.normal", "Normal", nn.initializer.Normal),
        ("nn.clip", "ClipGradByNorm", nn.ClipGradByNorm),
        ("optimizer.adam", "Adam", proa.optimizer.Adam),
        ("nn", "ConstantPad2d", nn.ConstantPad2D),
    ],
)
def test_second_paths(path, name, expected):
    assert getattr(importlib.import_module(f"proa.{path}"), name) is expected


@pytest.mark.parametrize(
    ("make", "attributes"),
    [
        (
            lambda: nn.Conv1D(2, 4, 3, padding=1, bias_attr=False),
            {"_data_format": "NCL", "_bias_attr": False, "_updated_padding": [1]},
        ),
        (lambda: nn.AdaptiveAvgPool2D(3), {"_output_size": 3, "_data_format": "NCHW"}),
        (lambda: nn.MaxPool2D(3), {"ksize": 3}),
        (lambda: nn.Softmax(dim=1), {"_axis": 1}),
        (lambda: nn.LayerNorm(2, eps=0.5), {"_epsilon": 0.5, "_weight_attr": None}),
        (
            lambda: nn.Dropout(0.5, [0], "downscale_in_infer"),
            {"axis": [0], "mode": "downscale_in_infer", "inplace": False},
        ),
    ],
)
def test_attributes(make, attributes):
    assert {name: getattr(make(), name) for name in attributes} == attributes


def test_an_optimizer_shows_its_accumulators():
    weight = nn.Parameter(proa.ones([1]))
    optimizer = proa.optimizer.Momentum(0.1, parameters=[weight])
    (weight * 3).backward()
    optimizer.step()
    assert (optimizer.type, optimizer._accumulators["velocity"][weight.name].tolist()) == ("momentum", [3])


def test_members_hide_the_newer_methods():
    net = nn.Layer()
    assert list(net.modules()) == [net]
    net.modules = nn.LayerList([nn.Linear(2, 2), nn.BatchNorm1D(2)])
    net.float16()
    assert [layer.weight.dtype for layer in net.modules] == [proa.float16, proa.float32]
    net.set_sublayer("modules.1", nn.Linear(2, 3))
    assert net.get_parameter("modules.1.bias").shape == [3]


def test_older_releases():
    with mock.patch.dict(release._stated, paddle=(2, 4, 2)):
        bias = nn.BatchNorm1D(2, bias_attr=False).bias
        weight = nn.Linear(30, 30, nn.initializer.TruncatedNormal(std=0.01)).weight
    assert bias.stop_gradient and bias.tolist() == [0, 0]
    assert 0.019 < abs(weight.numpy()).max() <= 0.02


def test_weight_norm_trains_lengths_and_can_be_removed():
    layer, x = nn.Linear(3, 2), proa.randn([4, 3])
    weight, before = layer.weight.numpy(), layer(x).numpy()
    layer = copy.deepcopy(nn.utils.weight_norm(layer, dim=1))
    assert sorted(layer.state_dict()) == ["bias", "weight_g", "weight_v"]
    layer(x).sum().backward()
    np.testing.assert_allclose(layer.weight_g.grad.numpy(), before.sum(0) / np.linalg.norm(weight, axis=0), rtol=1e-4)
    layer.weight_g.set_value(layer.weight_g * 2)
    assert sorted(nn.utils.remove_weight_norm(layer).state_dict()) == ["bias", "weight"]
    np.testing.assert_allclose(layer(x).numpy(), 2 * before, atol=1e-5)


def test_spectral_norm_divides_by_the_largest_singular_value():
    proa.seed(0)
    layer = nn.utils.spectral_norm(
        nn.Linear(3, 2, nn.initializer.Assign([[3.0, 1], [0, 1], [2, 0]])), n_power_iterations=4
    )
    for _ in range(3):
        layer(proa.ones([1, 3]))
    weight = layer.weight_orig.numpy()
    for result in (layer.weight, nn.SpectralNorm([3, 2], power_iters=12)(layer.weight_orig)):
        np.testing.assert_allclose(result.numpy(), weight / np.linalg.norm(weight, 2), atol=1e-5)


def test_a_wide_beam_finds_the_likeliest_sentence():
    table = np.log(np.array([[0.5, 0.45, 0.05], [0.1, 0.1, 0.8], [0.3, 0.3, 0.4]], np.float32))
    decoder = nn.BeamSearchDecoder(lambda ids, state: (proa.to_tensor(table)[ids], state), 0, 2, 9)
    ids, state, lengths = nn.dynamic_decode(decoder, proa.zeros([1, 1]), 2, return_length=True)

    def score(words):
        return sum(table[a, b] if a != 2 else -1e9 * (b != 2) for a, b in itertools.pairwise((0, *words)))

    best = sorted(itertools.product(range(3), repeat=3), key=score, reverse=True)[:2]
    assert [tuple(ids[0, :, beam].tolist()) for beam in range(2)] == best
    assert lengths[0, 0].item() == 2
    np.testing.assert_allclose(state.log_probs[0, :2].numpy(), [score(words) for words in best], rtol=1e-5)


@pytest.mark.parametrize(
    ("fill", "deviation"),
    [
        (nn.initializer.NormalInitializer(scale=0.5), 0.5),
        (nn.initializer.XavierInitializer(uniform=False), 0.1),
        (nn.initializer.MSRAInitializer(), 0.2),
        (lambda x: nn.init.kaiming_normal_(x, a=1), 50**-0.5),
        (lambda x: nn.init.xavier_uniform_(x, gain=3), 0.3),
        (lambda x: nn.init.uniform_(x, 0, 12**0.5), 1),
    ],
)
def test_other_spellings_of_initializers(fill, deviation):
    proa.seed(0)
    fill(x := proa.zeros([50, 150]))
    assert x.numpy().std() == pytest.approx(deviation, rel=0.03)
