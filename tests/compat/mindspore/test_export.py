import numpy as np
import pytest

import proa.compat.mindspore as ms
from proa.compat.mindspore import Tensor, nn

onnxruntime = pytest.importorskip("onnxruntime")


class Tagger(nn.Cell):
    def __init__(self):
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(9, 4), nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True)
        self.offset = Tensor([1.0, 2, 3, 4]) * 2  # still pending when the export begins

    def construct(self, words):
        return self.lstm(self.embedding(words) + self.offset)


def images():
    return nn.SequentialCell(
        nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4, moving_mean_init="normal"), nn.HSwish(), nn.MaxPool2d(3, 2, "same"),
        nn.Conv2dTranspose(4, 4, 3, 2), nn.GroupNorm(2, 4), nn.PReLU(4), nn.Pad(((0, 0), (0, 0), (1, 1), (0, 2))),
        nn.AvgPool2d(2, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(p=0.5), nn.Dense(4, 2), nn.Softmax(),
    )  # fmt: skip


MODELS = {
    "images": (images, {"input_data": (2, 3, 9, 8)}),
    "half": (lambda: nn.Dense(3, 2).to_float(ms.float16), {"x": (2, 3)}),
    "recurrent": (Tagger, {"words": (2, 5)}),
    "transformer": (lambda: nn.Transformer(4, 2, 1, 1, 6), {"src": (5, 2, 4), "tgt": (3, 2, 4)}),
}


def drawn(name, shape):
    return np.random.randint(0, 9, shape, np.int32) if name == "words" else np.random.randn(*shape).astype("float32")


def leaves(tree):
    return [leaf for item in tree for leaf in leaves(item)] if isinstance(tree, tuple) else [tree.asnumpy()]


@pytest.mark.parametrize("name", MODELS)
def test_onnxruntime_gives_the_same_outputs_on_other_inputs(name, tmp_path):
    ms.set_seed(0)
    make, shapes = MODELS[name]
    net = make().set_train()
    ms.export(net, *[Tensor(drawn(*each)) for each in shapes.items()], file_name=tmp_path / "net", file_format="ONNX")
    assert all(cell.training for _, cell in net.cells_and_names())
    feed = {key: drawn(key, shape) for key, shape in shapes.items()}
    got = onnxruntime.InferenceSession(tmp_path / "net.onnx").run(None, feed)
    for a, b in zip(got, leaves(net.set_train(False)(*map(Tensor, feed.values()))), strict=True):
        np.testing.assert_allclose(a, b, atol=2e-3 if name == "half" else 1e-5)


class Counting(nn.Cell):
    def __init__(self):
        super().__init__()
        self.count = ms.Parameter(0.0, "count")

    def construct(self, x):
        ms.ops.assign_add(self.count, x.sum())
        return x


@pytest.mark.parametrize(
    ("make", "file_format", "message"),
    [
        (nn.ReLU, "AIR", "AIR"),
        (nn.RReLU, "ONNX", "random"),
        (lambda: lambda x: x if x.sum() > 0 else -x, "ONNX", "reads the value of a computed tensor"),
        (Counting, "ONNX", "changes count"),
    ],
)
def test_what_onnx_cannot_hold_is_refused_and_the_network_still_runs(make, file_format, message, tmp_path):
    net, x = make(), Tensor([[1.0, 2.0], [3.0, 5.0]])
    with pytest.raises(NotImplementedError, match=message):
        ms.export(net, x, file_name=tmp_path / "net", file_format=file_format)
    assert not list(tmp_path.iterdir())
    assert np.isfinite(net(x).asnumpy()).all()
    assert all(np.isfinite(each.asnumpy()).all() for each in getattr(net, "get_parameters", list)())
