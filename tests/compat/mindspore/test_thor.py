"""`thor` against its formulas in NumPy's float64, with gradients that are worked out by hand."""

import numpy as np
import pytest
from proa.compat.mindspore.train.train_thor import ConvertModelUtils, ConvertNetUtils

import proa.compat.mindspore as ms
from proa.compat.mindspore import Tensor, dataset, nn

RATES, DAMPING, BATCH = [0.02, 0.01, 0.03, 0.02, 0.01], [0.3, 0.2, 0.5, 0.1, 0.4], 4


class Net(nn.Cell):
    """Some sizes are above a block's 128, and no multiples of it."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(15, 3, 3, stride=2, pad_mode="pad", padding=1, has_bias=True)
        self.table, self.norm = nn.Embedding(7, 5), nn.LayerNorm((5,))
        self.fc = nn.Dense(22, 130, activation="tanh")

    def construct(self, image, ids, target):
        joined = ms.ops.concat([self.conv(image).reshape(BATCH, -1), self.norm(self.table(ids)).reshape(BATCH, -1)], 1)
        return (self.fc(joined) * target).sum() / BATCH


def patches(image, before):
    wide = np.pad(image, [(0, 0), (0, 0), (before, 1), (before, 1)])
    return np.stack([wide[:, :, i : i + 3, j : j + 3].reshape(BATCH, -1) for i in (0, 2) for j in (0, 2)], 1)


def inverse(matrix, damping):
    block = np.arange(len(matrix)) // 128
    return np.linalg.inv(matrix * (block[:, None] == block) + damping**0.5 * np.eye(len(matrix)))


def by_hand(w, image, ids, target, damping):
    """The gradients, and for each weight the factors to its left and right."""
    columns, rows = patches(image, 1), w["table.embedding_table"][ids]
    maps = (columns @ w["conv.weight"].reshape(3, -1).T + w["conv.bias"]).transpose(0, 2, 1)
    spread = np.sqrt(rows.var(-1, keepdims=True) + 1e-7)
    unit = (rows - rows.mean(-1, keepdims=True)) / spread
    joined = np.hstack([maps.reshape(BATCH, -1), (unit * w["norm.gamma"] + w["norm.beta"]).reshape(BATCH, -1)])
    d_fc = target / BATCH * (1 - np.tanh(joined @ w["fc.weight"].T + w["fc.bias"]) ** 2)
    d_maps, d_norm = np.split(d_fc @ w["fc.weight"], [12], 1)
    d_maps, d_norm = d_maps.reshape(maps.shape), d_norm.reshape(unit.shape)
    d_unit = d_norm * w["norm.gamma"]
    d_rows = (d_unit - d_unit.mean(-1, keepdims=True) - unit * (d_unit * unit).mean(-1, keepdims=True)) / spread
    d_rows, hot = d_rows.reshape(-1, 5), np.eye(7)[ids.reshape(-1)]
    grads = {
        "conv.weight": np.einsum("nop,npk->ok", d_maps, columns), "conv.bias": d_maps.sum((0, 2)),
        "table.embedding_table": hot.T @ d_rows, "fc.weight": d_fc.T @ joined, "fc.bias": d_fc.sum(0),
        "norm.gamma": (d_norm * unit).sum((0, 1)), "norm.beta": d_norm.sum((0, 1)),
    }  # fmt: skip
    a, g = patches(image, 0).mean(0), d_maps.mean(0) * BATCH
    return grads, {
        "conv.weight": (inverse(g @ g.T / 4, damping / 4) / 2, inverse(a.T @ a / 4, damping / 4) / 2),
        "fc.weight": (inverse(d_fc.T @ d_fc * BATCH, damping), inverse(joined.T @ joined / 22, damping)),
        "table.embedding_table": (
            inverse(np.diag(hot.sum(0) / BATCH), damping), inverse(d_rows.T @ d_rows * BATCH**2 / 8, damping)
        ),
    }  # fmt: skip


def prepared():
    rng, net = np.random.default_rng(0), Net()
    for each in net.trainable_params():
        each.set_data(Tensor(rng.normal(0, 0.9 if "table" in each.name else 0.15, each.shape), ms.float32))
    shapes = (BATCH, 15, 4, 4), (BATCH, 130)
    floats = [[rng.normal(size=shape).astype("f") for shape in shapes] for _ in RATES]
    return net, [(image, rng.integers(0, 7, (BATCH, 2)), target) for image, target in floats]


@pytest.mark.parametrize(("scale", "decay", "nesterov", "clips"), [(1.0, 0.0, False, False), (64.0, 0.1, True, True)])
def test_steps_follow_the_formulas(scale, decay, nesterov, clips):
    net, batches = prepared()
    w = {each.name: each.asnumpy().astype("d") for each in net.trainable_params()}
    moments = dict.fromkeys(w, 0)
    optimizer = nn.thor(
        net, Tensor(RATES), Tensor(DAMPING), 0.9, decay, scale, BATCH, nesterov, lambda x: "bias" not in x.name,
        enable_clip_grad=clips, frequency=3,
    )  # fmt: skip
    step = nn.TrainOneStepCell(net, optimizer, scale)
    for number, (batch, rate, damping) in enumerate(zip(batches, RATES, DAMPING)):
        step(*map(Tensor, batch))
        grads, fresh = by_hand(w, batch[0].astype("d"), *batch[1:], damping)
        if number % 3 == 0:
            factors = fresh
        for name, g in grads.items():
            if name in factors:
                g = (factors[name][0] @ g @ factors[name][1]).reshape(w[name].shape)
            elif "norm" in name:
                g = g / (g**2 / BATCH + damping**0.5)
            g = g + decay * w[name] * ("bias" not in name)
            g = g / max(np.linalg.norm(g), 1) if clips else g
            moments[name] = 0.9 * moments[name] + g
            w[name] = w[name] - rate * (g + 0.9 * moments[name] if nesterov else moments[name])
        for each in net.trainable_params():
            np.testing.assert_allclose(each.asnumpy(), w[each.name], rtol=0, atol=5e-6, err_msg=each.name)
    with pytest.raises(IndexError, match="damping has 5 numbers"):
        step(*map(Tensor, batches[0]))


def test_a_checkpoint_resumes_between_renewals(tmp_path):
    def trainer():
        net, batches = prepared()
        optimizer = nn.thor(net, Tensor(RATES), Tensor(DAMPING), 0.9, batch_size=BATCH, frequency=3)
        return nn.TrainOneStepCell(net, optimizer), [list(map(Tensor, batch)) for batch in batches]

    (first, batches), (second, _) = trainer(), trainer()
    first(*batches[0])
    ms.save_checkpoint(first, str(tmp_path / "a.ckpt"))
    ms.load_param_into_net(second, ms.load_checkpoint(str(tmp_path / "a.ckpt")))
    assert [float(first(*batch)) for batch in batches[1:]] == [float(second(*batch)) for batch in batches[1:]]


@pytest.mark.parametrize("level", ["O0", "O3"])
def test_a_converted_model_learns(level):
    ms.set_seed(0)
    x = np.random.default_rng(0).normal(size=(64, 1, 4, 4)).astype("f")
    data = dataset.NumpySlicesDataset((x, (x[:, 0, 1, 1] > 0).astype("int32")), ["x", "y"]).batch(16)
    net = nn.SequentialCell(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Dense(64, 2))
    loss, manager = nn.SoftmaxCrossEntropyWithLogits(True, "mean"), ms.FixedLossScaleManager(128, False)
    plain = ms.Model(net, loss, momentum := nn.Momentum(net.trainable_params(), 0.1, 0.9))
    assert ConvertModelUtils().convert_to_thor_model(plain, net, loss, momentum) is plain
    optimizer = nn.thor(net, Tensor([0.02] * 40), Tensor([0.3] * 40), 0.9, 0.0, 128.0, 16, frequency=4)
    model = ConvertModelUtils().convert_to_thor_model(plain, net, loss, optimizer, {"acc"}, level, manager)
    model.train(10, data)
    assert int(optimizer.cov_step) == 40 and model.eval(data)["acc"] > 0.9


def test_conversion_spares_frozen_layers_and_refuses_groups():
    net = nn.SequentialCell(nn.Dense(2, 2), nn.Dense(2, 2))
    net[0].weight.requires_grad = False
    ConvertNetUtils().convert_to_thor_net(net)
    assert [type(cell) for cell in net] == [nn.Dense, nn.DenseThor]
    with pytest.raises(NotImplementedError, match="has groups"):
        ConvertNetUtils().convert_to_thor_net(nn.SequentialCell(nn.Conv2d(2, 2, 1, group=2)))
