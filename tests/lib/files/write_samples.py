"""Run with Paddle 3.3.1 or 2.6.2, this writes that release's files to `samples`, with the arrays they must load as."""

from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import paddle
else:
    import proa as paddle

nn = paddle.nn
SAMPLES = Path(__file__).parent / "samples"
# `proa1_half.*` hold the same numbers, and are never written again.
HALF = {
    "a": ("float16", [[-0.2424, 0.3196], [-0.1993, -0.2372], [0.661, -0.4526]], [-1.584, 0.8677]),
    "b": (
        "bfloat16",
        [[-0.41210938, 0.22167969, 0.7421875], [-0.703125, 0.58984375, 0.32617188]],
        [0.32226562, 1.4921875, 1.4921875],
    ),
    "c": (
        "float32",
        [[0.050864935, 1.0942707], [-1.0707837, -0.90002155], [-0.8220899, -0.74900264]],
        [-0.042415116, 0.73091006],
    ),
}


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.conv, self.bn, self.fc = nn.Conv2D(1, 2, 2, bias_attr=False), nn.BatchNorm2D(2), nn.Linear(8, 3)

    def forward(self, x):
        return self.fc(nn.functional.relu(self.bn(self.conv(x))).flatten(1))


def arrays(state, prefix=""):
    return {prefix + key: each.numpy().copy() for key, each in state.items() if isinstance(each, paddle.Tensor)}


def save(state, name):
    paddle.save(state, str(SAMPLES / name))
    return SAMPLES / f"{name}.npz"


def trained(stem):
    rng, net, rate = np.random.RandomState(0), Net(), paddle.optimizer.lr.StepDecay(0.01, 2, 0.5)
    for weight in net.conv.weight, net.fc.weight:
        weight.set_value(rng.uniform(-1, 1, weight.shape).astype("float32"))
    x, label = paddle.to_tensor(rng.randn(4, 1, 3, 3), "float32"), paddle.to_tensor([0, 1, 2, 1])
    optimizer = paddle.optimizer.Adam(rate, parameters=net.parameters())

    def step():
        net.train()
        nn.functional.cross_entropy(net(x), label).backward()
        optimizer.step()
        optimizer.clear_grad()
        rate.step()

    for _ in range(3):
        step()
    np.savez(save(optimizer.state_dict(), f"{stem}_adam.pdopt"), **arrays(optimizer.state_dict()))
    if stem == "paddle331":
        nested = save({"model": net.state_dict(), "epoch": 3}, f"{stem}_nested.pdparams")
        np.savez(nested, **arrays(net.state_dict(), "model/"))
    net.eval()
    path = save(net.state_dict(), f"{stem}_adam.pdparams")
    expected = arrays(net.state_dict()) | arrays({"x": x, "label": label, "eval_logits": net(x)}, "check/")
    step()
    np.savez(path, **expected, **arrays(net.state_dict(), "check/step4/"))


def half():
    net = nn.Layer()
    for name, (dtype, weight, bias) in HALF.items():
        layer = net.add_sublayer(name, nn.Linear(*np.shape(weight)))
        layer.set_state_dict({"weight": np.float32(weight), "bias": np.float32(bias)})
        layer.to(dtype=dtype)
    state = net.state_dict()
    wide = {key: each.astype("float32") for key, each in state.items()}
    np.savez(save(state, "paddle331_half.pdparams"), **arrays(state), **arrays(wide, "check/float32/"))


if __name__ == "__main__":
    trained("paddle" + paddle.__version__.replace(".", ""))
    if paddle.__version__ == "3.3.1":
        half()
