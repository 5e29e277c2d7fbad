"""The same layers and functions give the same bits in a program as eagerly."""

import inspect

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import nn, optimizer, static
from proa._engine.core.recorder import Recorder
from proa._lib.trees import leaves
from proa.static._mode import _LEFT_ALONE, diversions


def normal(*shape):
    return np.random.standard_normal(shape).astype("float32")


def cnn():
    convolved = nn.Conv2D(2, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2), nn.Flatten()
    return nn.Sequential(*convolved, nn.Dropout(0.3), nn.Linear(16, 3))


class Bag(nn.Layer):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(50, 4, padding_idx=0, sparse=True), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.embed(x).mean(1))


class Reader(nn.Layer):
    def __init__(self):
        super().__init__()
        self.rnn, self.head = nn.LSTM(4, 4, 2, dropout=0.2), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.rnn(x)[0][:, -1])


def mlp():
    slow = proa.ParamAttr(learning_rate=0.5, regularizer=proa.regularizer.L1Decay(0.01))
    return nn.Sequential(nn.Linear(4, 5, weight_attr=slow), nn.Tanh(), nn.Linear(5, 3))


def clipped_adam(params):
    return optimizer.Adam(0.01, parameters=params, grad_clip=nn.ClipGradByGlobalNorm(0.5), weight_decay=0.01)


def lazy_adam(params):
    return optimizer.Adam(0.1, parameters=params, lazy_mode=True)


def grouped(params):
    return optimizer.AdamW(0.01, parameters=[{"params": params[:2]}, {"params": params[2:], "learning_rate": 0.1}])


def scheduled(params):
    return optimizer.Momentum(optimizer.lr.StepDecay(0.1, 1, 0.5), parameters=params)


TRAINING = {
    "cnn": (cnn, clipped_adam, lambda: normal(6, 2, 6, 6), [None, 2, 6, 6]),
    "sparse": (Bag, lazy_adam, lambda: np.random.randint(50, size=(6, 2)), [None, None]),
    "lstm": (Reader, scheduled, lambda: normal(6, 3, 4), [None, None, 4]),
    "groups": (mlp, grouped, lambda: normal(6, 4), [6, 4]),
    "attributes": (mlp, scheduled, lambda: normal(6, 4), [None, 4]),
}  # fmt: skip


def advance(opt):
    if not isinstance(opt._learning_rate, float):
        opt._learning_rate.step()


@pytest.mark.parametrize("case", TRAINING)
def test_training_then_testing(case, run):
    make_model, make_optimizer, make_input, shape = TRAINING[case]
    batches = [(make_input(), np.random.randint(3, size=6)) for _ in range(4)]

    proa.seed(5)
    model = make_model()
    logits = model(static.data("x", shape, batches[0][0].dtype))
    loss = F.cross_entropy(logits, static.data("y", [None], "int64"))
    opt = make_optimizer(model.parameters())
    opt.minimize(loss)
    got = []
    for x, y in batches:
        got += run(loss, x=x, y=y)
        advance(opt)
    got += run(logits, program=static.default_main_program().clone(for_test=True), x=batches[0][0])
    got += [param.get_value().numpy() for param in model.parameters()]

    proa.disable_static()
    proa.seed(5)
    model, expected = make_model(), []
    opt = make_optimizer(model.parameters())
    for x, y in batches:
        loss = F.cross_entropy(model(proa.to_tensor(x)), proa.to_tensor(y))
        loss.backward()
        opt.step()
        opt.clear_grad()
        advance(opt)
        expected.append(loss.numpy())
    expected += [tensor.numpy() for tensor in (model.eval()(proa.to_tensor(batches[0][0])), *model.parameters())]
    for a, b in zip(got, expected, strict=True):
        np.testing.assert_array_equal(a, b, strict=True)


def test_a_run_is_one_plan(run, monkeypatch):
    loss = cnn()(static.data("x", [None, 2, 6, 6])).mean()
    clipped_adam(None).minimize(loss)
    proa.increment(static.create_global_var([1], 0, "int64"))
    run(loss, x=normal(6, 2, 6, 6))
    cuts, cut = [], Recorder.run
    monkeypatch.setattr(Recorder, "run", lambda self, reason: (cuts.append(reason), cut(self, reason)))
    run(loss, x=normal(6, 2, 6, 6))
    assert cuts == ["program run"]


class Double(proa.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 2


def written(x):
    y = x + 1
    y[:, 0] = 5
    return y.scale_(2)


N = None
# A function or the maker of a layer; the declared shapes; the fed ones; the shape of the first result.
CALLS = {
    "operators": (lambda x: 1 - (-x) ** 2 / (x @ x.T).sum(), [[N, 4]], [[3, 4]], [-1, 4]),
    "constant-batch": (lambda x: x + np.ones((7, 4), "float32"), [[N, 4]], [[7, 4]], [7, 4]),
    "unknown-width": (lambda x: x @ proa.ones([13, 2]), [[N, N]], [[3, 13]], [-1, 2]),
    "twice-the-batch": (lambda x, y: proa.concat([x, x]) + y, [[N, 4], [N, 4]], [[3, 4], [6, 4]], [-1, 4]),
    "fixed-reshape": (lambda x: x.reshape([7, 11]), [[N, N]], [[11, 7]], [7, 11]),
    "divided": (lambda x: x.reshape([7, -1]), [[N, 2]], [[14, 2]], [7, -1]),
    "far-index": (lambda x: x[100], [[N, 2]], [[101, 2]], [2]),
    "short-slice": (lambda x: x[:5], [[N, 2]], [[3, 2]], [-1, 2]),
    "long-stride": (lambda x: x[::1000], [[N, 2]], [[1001, 2]], [-1, 2]),
    "sections": (lambda x: x.split([30, 7]), [[N, 2]], [[37, 2]], [30, 2]),
    "topk": (lambda x: x.topk(50), [[2, N]], [[2, 51]], [2, 50]),
    "squeeze": (lambda x: x.squeeze(), [[N, 1, 3]], [[2, 1, 3]], [-1, 3]),
    "zeros-of-shape": (lambda x: proa.zeros(proa.shape(x)), [[N, 4]], [[3, 4]], [-1, 4]),
    "shape-item": (lambda x: x.reshape([proa.shape(x)[0], 2, proa.shape(x)[1] // 2]), [[N, 6]], [[3, 6]], [-1, 2, 3]),
    "arange": (lambda x: proa.arange(proa.shape(x)[0]), [[N, 4]], [[3, 4]], [-1]),
    "slice-by-shape": (lambda x, y: x[: proa.shape(y)[0]], [[9, 2], [N]], [[9, 2], [4]], [-1, 2]),
    "nonzero": (lambda x: proa.nonzero(x > 0), [[3, 4]], [[3, 4]], [-1, 2]),
    "mask": (lambda x: x[x > 0], [[3, 4]], [[3, 4]], [-1]),
    "unique": (lambda x: proa.unique(x.sign()), [[3, 4]], [[3, 4]], [-1]),
    "in-place": (written, [[N, 4]], [[3, 4]], [-1, 4]),
    "random": (lambda x: x + proa.rand([4]) + proa.randn_like(x), [[N, 4]], [[3, 4]], [-1, 4]),
    "py-layer": (Double.apply, [[N, 4]], [[3, 4]], [-1, 4]),
    "to-static": (proa.jit.to_static(lambda x: x.exp()), [[N, 4]], [[3, 4]], [-1, 4]),
    "any-image": (lambda x: nn.Conv2D(3, 2, 31)(x), [[N, N, N, N]], [[1, 3, 32, 31]], [-1, 2, -1, -1]),
    "transposed": (lambda x: nn.Conv2DTranspose(2, 3, 2, 2)(x), [[N, 2, 3, 3]], [[1, 2, 3, 3]], [-1, 3, 6, 6]),
    "pooled": (lambda x: nn.AdaptiveAvgPool2D(2)(x), [[N, 2, N, N]], [[1, 2, 4, 6]], [-1, 2, 2, 2]),
    "tied-batches": (lambda x, y: nn.Bilinear(5, 5, 2)(x, y), [[N, N], [N, 5]], [[3, 5], [3, 5]], [-1, 2]),
    "like-the-label": (F.mse_loss, [[N, N], [3, 4]], [[3, 4], [3, 4]], []),
    "cell": (lambda x: nn.GRUCell(4, 3)(x), [[N, 4]], [[2, 4]], [-1, 3]),
    "seq2seq": (lambda x, y: nn.Transformer(4, 2, 1, 1, 4)(x, y), [[N, N, 4]] * 2, [[2, 3, 4], [2, 2, 4]], [-1, -1, 4]),
}  # fmt: skip


@pytest.mark.parametrize("case", CALLS)
def test_calls_with_sizes_that_vary(case, run):
    function, declared, fed, shape = CALLS[case]
    feed = {f"x{index}": normal(*sizes) for index, sizes in enumerate(fed)}
    proa.seed(1)
    results = leaves(function(*map(static.data, feed, declared)))
    assert results[0].shape == shape
    got = run(*results, **feed)
    proa.disable_static()
    proa.seed(1)
    for a, b in zip(got, leaves(function(*map(proa.to_tensor, feed.values()))), strict=True):
        np.testing.assert_array_equal(a, b.numpy(), strict=True)


ARGUMENTS = {
    "Maxout": (2,), "Linear": (4, 4), "Bilinear": (4, 4, 4), "Embedding": (4, 4), "Upsample": (None, 2),
    "PixelShuffle": (2,), "PixelUnshuffle": (2,), "ChannelShuffle": (2,), "GroupNorm": (2, 4),
    "MultiHeadAttention": (4, 2), "TransformerEncoderLayer": (4, 2, 4), "TransformerDecoderLayer": (4, 2, 4),
    "Transformer": (4, 2, 1, 1, 4), "LocalResponseNorm": (2,), "Fold": (3, 2), "SpectralNorm": ([4, 4],),
    "AdaptiveLogSoftmaxWithLoss": (4, 4, [2], None, None, 2.0),
}  # fmt: skip
ARGUMENTS |= {name: (8,) for name in nn.__all__ if name.startswith("Upsampling")}
ARGUMENTS |= {name: (1,) for name in nn.__all__ if name.startswith("ReflectionPad")}
LAYERS = [
    name
    for name in nn.__all__
    if inspect.isclass(kind := getattr(nn, name))
    and issubclass(kind, nn.Layer)
    and kind.forward is not nn.Layer.forward
    and name not in ("Sequential", "TransformerEncoder", "TransformerDecoder")
]


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_can_be_recorded(name):
    """A layer that calls primitives itself needs a row in the tables of static mode."""
    kind = getattr(nn, name)
    cells = [nn.GRUCell(4, 4)] * {"RNN": 1, "BiRNN": 2}.get(name, 0)
    required = sum(
        p.default is p.empty and p.kind is p.POSITIONAL_OR_KEYWORD for p in inspect.signature(kind).parameters.values()
    )
    layer = kind(*(cells or ARGUMENTS.get(name, (4,) * required)))
    failures = []
    for rank in (2, 3, 4, 5):
        x, ids = static.data("x", [4] * rank), static.data("ids", [4] * (rank - 1), "int64")
        places, lengths = static.data("places", [4] * rank, "int64"), static.data("lengths", [4], "int64")
        labels = static.data("labels", [4, 3], "int64")
        usual = [x], [ids], [x, x], [x, ids], [x, x, x], [x, x, ids]
        for inputs in (*usual, [x, places], [x, labels, lengths, lengths]):
            try:
                assert all(isinstance(result, static.Variable) for result in leaves(layer(*inputs)))
                return
            except (TypeError, ValueError) as error:
                failures.append(error)
    pytest.fail(str(failures))


def test_every_public_function_is_diverted():
    diverted = {diversion.function for diversion in diversions().values()}
    for module in (proa.tensor, F, proa.linalg):
        for name in set(module.__all__) - set(_LEFT_ALONE):
            assert not inspect.isfunction(found := getattr(module, name)) or found in diverted, name


def test_dynamic_mode_gets_the_real_functions_back():
    assert "training" in inspect.signature(F.dropout).parameters
    assert not proa.in_dynamic_mode()
    proa.disable_static()
    assert proa.in_dynamic_mode()
    assert all(diversion.function.__code__ is diversion.real.__code__ for diversion in diversions().values())
