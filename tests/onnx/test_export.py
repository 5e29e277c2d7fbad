"""Exported models give in onnxruntime what they give eagerly, at sizes that the exporter never saw."""

import numpy as np
import pytest
import support

import proa
from proa import nn
from proa.nn import functional as F
from proa.static import InputSpec
from proa.static.nn import cond, while_loop
from proa.vision.models.resnet import BasicBlock

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def _flat(tree):
    return [leaf for item in tree for leaf in _flat(item)] if isinstance(tree, list | tuple) else [tree]


def compare(model, shapes, path, **options):
    """A shape has letters for its dynamic axes, and may end in a dtype."""
    kinds = [(s[:-1], s[-1]) if s and s[-1] in ("int64", "bool") else (s, "float32") for s in shapes]
    specs = [InputSpec([None if isinstance(n, str) else n for n in shape], dtype) for shape, dtype in kinds]
    proa.onnx.export(model, path / "net", specs, **options)
    session = onnxruntime.InferenceSession(path / "net.onnx")
    if isinstance(model, nn.Layer):
        model.eval()
    rng = np.random.default_rng(0)
    for sizes in ({"b": 1, "t": 9, "s": 4}, {"b": 3, "t": 6, "s": 7}):
        arrays = []
        for shape, dtype in kinds:
            shape = [sizes.get(n, n) for n in shape]
            arrays.append((rng.normal(size=shape) if dtype == "float32" else rng.integers(0, 5, shape)).astype(dtype))
        got = session.run(None, {given.name: array for given, array in zip(session.get_inputs(), arrays, strict=True)})
        for found, wanted in zip(got, _flat(model(*map(proa.to_tensor, arrays))), strict=True):
            support.assert_alike(found, wanted.numpy(), rtol=1e-4, atol=2e-5)


def _resnet():
    down = nn.Sequential(nn.Conv2D(4, 8, 1, 2, bias_attr=False), nn.BatchNorm2D(8))
    net = nn.Sequential(
        nn.Conv2D(3, 4, 3, 1, 1), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(3, 2, 1), BasicBlock(4, 8, 2, down),
        nn.AdaptiveAvgPool2D(1), nn.Flatten(), nn.Dropout(), nn.Linear(8, 5),
    )  # fmt: skip
    net(proa.randn([4, 3, 8, 8]) * 2 + 1)  # moves the statistics
    return net


class Translator(nn.Layer):
    def __init__(self):
        super().__init__()
        self.words, self.places = nn.Embedding(5, 8, padding_idx=0), nn.Embedding(16, 8)
        self.core = nn.Transformer(8, 2, 1, 1, 16, activation="gelu")

    def embedded(self, ids):
        return self.words(ids) + self.places(proa.arange(ids.shape[1]))

    def forward(self, source, target):
        causal = self.core.generate_square_subsequent_mask(target.shape[1])
        visible = (source >= 0)[:, None, None, :]
        return self.core(self.embedded(source), self.embedded(target), visible, causal)


class Lengths(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(3, 4, direction="bidirect")

    def forward(self, x, lengths):
        return self.lstm(x, sequence_length=lengths)


LAYERS = {
    "resnet": (_resnet, [("b", 3, "t", "s")]),
    "lstm": (lambda: nn.LSTM(3, 4, 2, dropout=0.5), [("b", "t", 3)]),
    "lstm-lengths": (Lengths, [("b", "t", 3), ("b", "int64")]),
    "gru": (lambda: nn.GRU(3, 4, direction="bidirect", time_major=True), [("t", "b", 3)]),
    "transformer": (Translator, [("b", "s", "int64"), ("b", "t", "int64")]),
    "transposed": (lambda: nn.Conv2DTranspose(2, 4, 3, 2, 1, 1, groups=2), [("b", 2, "t", "s")]),
    "reflected": (lambda: nn.Conv1D(2, 3, 3, padding=2, padding_mode="reflect"), [("b", 2, "t")]),
    "same-last": (lambda: nn.Conv2D(2, 3, 2, 2, "SAME", data_format="NHWC"), [("b", 5, 6, 2)]),
    "group-norm": (lambda: nn.GroupNorm(2, 4), [("b", 4, "t", "s")]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name, tmp_path):
    proa.seed(0)
    make, shapes = LAYERS[name]
    compare(make(), shapes, tmp_path)


def _assigned(x):
    y = x * 2
    y[:, 1:3] = 7.0
    y[:, ::2, 0] = x[:, :1, 1]
    return y.add_(x)


def _doubled(x):
    return while_loop(lambda x, n: x.abs().sum() < 200, lambda x, n: (x * 2, n + 1), [x, proa.zeros([], "int64")])


FUNCTIONS = {
    "activations": lambda x: [f(x) for f in (F.silu, F.mish, F.elu, F.hardswish, F.softplus, F.log_softmax, F.glu)],
    "arithmetic": lambda x: [x // 0.7, x % -0.7, x**3, 2 - x, x.trunc(), x.expm1(), x.clip(0, 1), x.cast("int64") // 2],
    "logic": lambda x: [(x > 0) & (x != 1), proa.where(x > 0, x, -x), (x > 1).any(1), ~(x > 0)],
    "reductions": lambda x: [x.mean(), x.mean(1), x.var(1), x.max([0, 2]), x.argmax(1), x.cumsum(1), x.logsumexp(1)],
    "sorting": lambda x: [x.sort(1), x.topk(2), x.argsort(-1, descending=True)],
    "shapes": lambda x: [x.flatten(), x.flatten(1), x.unsqueeze(1).transpose([2, 0, 1, 3]), x.reshape([0, -1, 2])],
    "sizes": lambda x: [x.reshape([x.shape[0] * x.shape[1], -1]) / x.shape[1], proa.ones([x.shape[0], 2]) * x.size],
    "repeats": lambda x: [x[:, :1].expand([-1, x.shape[1], -1]), x.tile([1, 2, 1]), proa.zeros_like(x), x.tril()],
    "indexing": lambda x: [x[:, -1], x[..., None, 1:], x[:, ::-1], x[:, :100:2], x[:, : x.shape[1] // 2], x[:, [0, 2]]],
    "joining": lambda x: [proa.concat([x, x], 1), proa.stack([x, x]), x.split(2, -1), x.flip(1), F.pad(x, [1, 2])],
    "products": lambda x: [x @ x.transpose([0, 2, 1]), proa.einsum("btc,bsc->bts", x, x), F.normalize(x, axis=2)],
    "attention": lambda x: F.scaled_dot_product_attention(*[x.reshape([0, 0, 2, 2])] * 3, is_causal=True),
    "in-place": _assigned,
    "cond": lambda x: cond(proa.shape(x)[0] > 1, lambda: x + 1, lambda: x.exp()),
    "while": _doubled,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(name, tmp_path):
    compare(FUNCTIONS[name], [("b", "t", 4)], tmp_path)


@pytest.mark.parametrize("opset", [13, 18, 21])
def test_windows_in_each_opset(opset, tmp_path):
    def windows(x):
        pools = [F.avg_pool2d(x, 3, 2, 1, exclusive=False), F.avg_pool2d(x, 3, 2, 1), F.adaptive_max_pool2d(x, 3)]
        pools += [F.max_pool2d(x, 2, ceil_mode=True), F.adaptive_avg_pool2d(x, 2), x.max(1)]
        return pools + [F.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "bilinear")]

    compare(windows, [("b", 2, 5, 7)], tmp_path, opset_version=opset)
    assert onnx.load(tmp_path / "net.onnx").opset_import[0].version == opset


def test_resizing_along_dynamic_axes(tmp_path):
    def resized(x):
        grids = [{}, {"align_corners": True}, {"align_mode": 1}]
        targets = [{"scale_factor": [2, 3]}, {"size": [5, 11]}, {"size": [1, 2]}, {"size": x.shape[:1:-1]}]
        linear = [F.interpolate(x, mode="bilinear", **grid, **target) for grid in grids for target in targets]
        return [*linear, F.upsample(x, scale_factor=3)]

    compare(resized, [("b", 2, "t", "s")], tmp_path)


def test_sizes_that_follow_from_values_and_from_other_sizes(tmp_path):
    def function(x):
        return (x > 0).nonzero(), F.conv1d(x, proa.ones([1, 2, 3]), stride=2, padding="SAME")

    compare(function, [("b", 2, "t")], tmp_path)


def test_a_loaded_model_exports(tmp_path):
    proa.jit.save(nn.LSTM(3, 4), tmp_path / "net", [InputSpec([None, None, 3])])
    compare(proa.jit.load(tmp_path / "net"), [("b", "t", 3)], tmp_path)


def test_tracing_beams_back_needs_a_fixed_number_of_steps(tmp_path):
    compare(F.gather_tree, [(6, "b", 5, "int64")] * 2, tmp_path)
    with pytest.raises(NotImplementedError, match=r"gather_tree.*no counterpart"):
        compare(F.gather_tree, [("t", 2, 5, "int64")] * 2, tmp_path)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.cumprod(1), r"cumprod, called at .*test_export.py:\d+, cannot be exported to ONNX"),
        (lambda x: F.dropout(x), "dropout.*random numbers"),
        (lambda x: F.max_pool1d(x, 2, return_mask=True), "max_pool1d"),
        (lambda x: F.adaptive_avg_pool1d(x, 3), "adaptive_avg_pool1d.*Fix that size"),
    ],
)
def test_what_has_no_mapping_is_refused_and_the_old_file_stays(function, message, tmp_path):
    (tmp_path / "net.onnx").write_bytes(b"old")
    with pytest.raises(NotImplementedError, match=message):
        proa.onnx.export(function, tmp_path / "net", [InputSpec([None, 2, None])])
    assert (tmp_path / "net.onnx").read_bytes() == b"old"


def test_bad_options_are_named(tmp_path):
    with pytest.raises(ValueError, match="opset_version must be from 13"):
        proa.onnx.export(nn.ReLU(), tmp_path / "net", [InputSpec([1])], 9)
    with pytest.raises(ValueError, match="'fold'"):
        proa.onnx.export(nn.ReLU(), tmp_path / "net", [InputSpec([1])], fold=True)
