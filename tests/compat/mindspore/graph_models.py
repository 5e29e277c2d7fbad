"""Networks for MindIR. Run on MindSpore 2.10, it writes them to `samples` with their results.

Given a folder, it checks MindSpore's results on the files that `write(folder)` has put there under proa.
"""

import sys
from pathlib import Path

import numpy as np

if __name__ == "__main__":
    import mindspore as ms
else:
    import proa.compat.mindspore as ms

nn, ops = ms.nn, ms.ops


class Of(nn.Cell):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def construct(self, *inputs):
        return self.function(*inputs)


def arrays(x, i):
    y = x * 1
    y[:, 1:] = -x[:, :2]
    return (
        ops.concat([ops.exp(x), 1 - x / 3], 1), ops.gather(x, i, 1), x.sum(1), x.mean(0), x.max(), ops.softmax(x), x.T,
        ops.select(x > 0, x, x**2), ops.split(x, 2, 1)[1], x[::-1, None, 1], x % 2, ops.topk(x, 2)[1], ops.argmax(x, 1),
        ops.stack([x, x]), ops.matmul(x[None], x.T), ops.pad(x, (1, 1)), ops.gelu(x), ops.one_hot(i, 3),
        ops.cumsum(x, 0),
        ops.clamp(x, 0, 1), ops.tensor_scatter_add(x, i[:, None], x), (x < 0).any(), x.astype(ms.int32), x[:, i], y,
    )  # fmt: skip


def doubling(x):
    while x.abs().sum() < 99:
        x = x * 2
    return x


def noise(*shape):
    return ms.Tensor(np.random.RandomState(0).randn(*shape).astype("float32"))


IDS = ms.Tensor([1, 0], ms.int32)
MODELS = {
    "arrays": lambda: (Of(arrays), noise(2, 3), IDS),
    "images": lambda: (nn.SequentialCell(
        nn.Conv2d(2, 4, 3, 2, group=2, has_bias=True), nn.BatchNorm2d(4), nn.ReLU6(), nn.Conv2dTranspose(4, 2, 3, 2),
        nn.AvgPool2d(2, 2), nn.MaxPool2d(3, 1, "pad", 1), nn.MaxPool2d(2, 1, "same"),
        nn.Upsample((6, 6), mode="bilinear"),
        nn.GroupNorm(2, 2, 0.1), nn.AdaptiveAvgPool2d(3), nn.LayerNorm((3,), epsilon=0.1), nn.PReLU(), nn.Flatten(),
        nn.Dense(18, 2),
    ), noise(1, 2, 8, 8)),
    "volumes": lambda: (nn.SequentialCell(
        nn.Conv3d(1, 2, 3, pad_mode="pad", padding=1), nn.Conv3dTranspose(2, 1, 3, 2, "pad", 1, output_padding=1),
    ), noise(1, 1, 2, 2, 2)),
    "words": lambda: (nn.SequentialCell(nn.Embedding(5, 4), nn.LSTM(4, 3)), ops.stack([IDS, IDS + 2, IDS])),
    "loop": lambda: (Of(doubling), noise(2)),
}  # fmt: skip


def flat(result):
    return [each for part in result for each in flat(part)] if isinstance(result, tuple) else [result.asnumpy()]


def write(folder, names=MODELS):
    for name in names:
        ms.set_seed(0)
        net, *inputs = MODELS[name]()
        ms.export(net, *inputs, file_name=str(folder / name), file_format="MINDIR")
        np.savez(folder / f"{name}.npz", *flat(net(*inputs)))


def check(folder, name):
    found = flat(nn.GraphCell(ms.load(str(folder / f"{name}.mindir")))(*MODELS[name]()[1:]))
    with np.load(folder / f"{name}.npz") as wanted:
        assert [(x.dtype, x.shape) for x in found] == [(x.dtype, x.shape) for x in wanted.values()]
        for pair in zip(found, wanted.values()):
            np.testing.assert_allclose(*pair, rtol=1e-4, atol=1e-5)


if __name__ == "__main__":
    ms.set_context(mode=ms.GRAPH_MODE)
    for path in Path(sys.argv[1]).glob("*.mindir") if sys.argv[1:] else ():
        check(path.parent, path.stem)
        print(path.stem, "agrees")
    if not sys.argv[1:]:
        write(Path(__file__).with_name("samples"))
