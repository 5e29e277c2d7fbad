import copy
import gc
import threading

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import amp, nn
from proa._engine.core.autocast import casting, current_policy
from proa._engine.core.autocast_ops import OPS
from proa._engine.core.primitive import Primitive

HALVES = ["float16", "bfloat16"]


def ones(*shape, dtype="float32"):
    return proa.ones(shape, dtype)


def ids():
    return proa.to_tensor([0, 1])


def test_the_table_names_only_ops_that_exist():
    things = gc.get_objects()
    names = {thing.name for thing in things if issubclass(type(thing), Primitive)}
    names |= {vars(thing).get("op_name") for thing in things if type(thing) is type(ones)}
    assert set(OPS) - names == set()


# From a 16-bit x [2, 2] and a float32 w [2, 2]: whether the result is 16-bit at OD, O1, O2, and O2 without promotion.
DTYPES = {
    "matmul": (lambda x, w: w @ w, "hhhh"),
    "vector matmul": (lambda x, w: x[0] @ w, "hhhh"),
    "linear": (lambda x, w: F.linear(w, w, w[0]), "hhhh"),
    "conv": (lambda x, w: F.conv2d(w[None, None], w[None, None], w[0, :1]), "hhhh"),
    "einsum": (lambda x, w: proa.einsum("ij,jk", x, w), "hhhh"),
    "attention": (lambda x, w: F.scaled_dot_product_attention(w[None], x[None], x[None], is_causal=True), "hhhh"),
    "exp": (lambda x, w: x.exp(), "ffhh"),
    "square": (lambda x, w: x.square(), "ffhh"),
    "power": (lambda x, w: x**2, "ffhh"),
    "mean": (lambda x, w: x.mean(), "ffhh"),
    "softmax": (lambda x, w: F.softmax(x), "ffhh"),
    "cross_entropy": (lambda x, w: F.cross_entropy(x, ids()), "ffhh"),
    "mse_loss": (lambda x, w: F.mse_loss(x, x), "ffhh"),
    "layer_norm": (lambda x, w: F.layer_norm(x, 2, w[0], w[1]), "ffhh"),
    "embedding": (lambda x, w: F.embedding(ids(), x), "ffff"),
    "interpolate": (lambda x, w: F.interpolate(x[None, None], scale_factor=2), "ffff"),
    "scatter": (lambda x, w: proa.scatter(x, ids(), w), "ffff"),
    "relu": (lambda x, w: F.relu(x), "fhhh"),
    "relu of float32": (lambda x, w: F.relu(w), "fffh"),
    "add": (lambda x, w: x + x, "fhhh"),
    "mixed add": (lambda x, w: x + w, "fffh"),
    "mixed concat": (lambda x, w: proa.concat([x, w]), "fffh"),
    "batch_norm": (lambda x, w: F.batch_norm(x, w[0], w[1], w[0], w[1], training=True), "fhhh"),
    "indexing": (lambda x, w: x[ids()].reshape([4]), "hhhh"),
    "in place": (lambda x, w: x.exp_(), "hhhh"),
}


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("name", DTYPES)
def test_result_dtypes(name, half):
    function, expected = DTYPES[name]
    for (level, promote), letter in zip([("OD", True), ("O1", True), ("O2", True), ("O2", False)], expected):
        with amp.auto_cast(level=level, dtype=half, use_promote=promote):
            result = function(ones(2, 2, dtype=half), ones(2, 2))
        assert result.dtype.name == (half if letter == "h" else "float32"), (level, promote)


def test_float64_and_integers_are_left_alone():
    with amp.auto_cast(level="O2", use_promote=False):
        for dtype in ("float64", "int64"):
            assert (ones(2, 2, dtype=dtype) @ ones(2, 2, dtype=dtype) + 1).dtype.name == dtype


def test_a_number_is_not_rounded_to_16_bits():
    x = proa.to_tensor([1024.0], "float16", stop_gradient=False)
    results = x / 2**17, x * 2.0**-30, 2**17 / x, 2**16 - x
    assert [(y.dtype, y.item()) for y in results] == [(proa.float16, n) for n in (2**-7, 2**-20, 128, 64512)]
    assert [proa.grad(y, x)[0].item() for y in results] == [2**-17, 0, -0.125, -1]


def test_custom_lists():
    w = ones(2, 2)
    with amp.auto_cast(custom_white_list=["softmax", "elementwise_add"], custom_black_list={"matmul_v2"}):
        results = F.softmax(w), w + w, w.astype("float16") @ w, F.linear(w, w)
    assert [x.dtype.name for x in results] == ["float16", "float16", "float32", "float32"]
    with pytest.warns(UserWarning, match="'no_such_op'"):
        amp.auto_cast(custom_black_list=["no_such_op"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: amp.auto_cast(level="O3"), "O3"),
        (lambda: amp.auto_cast(dtype="float32"), "float32"),
        (lambda: amp.auto_cast(True, ["exp"], ["exp"]), "both"),
        (lambda: amp.auto_cast(custom_white_list="exp"), "string"),
        (lambda: amp.decorate("model", level="O2"), "models"),
        (lambda: amp.decorate(nn.ReLU(), "sgd", level="O2"), "optimizers"),
        (lambda: amp.decorate(nn.ReLU(), level="O2", excluded_layers=[int]), "excluded_layers"),
        (lambda: amp.decorate(nn.ReLU(), save_dtype="int32"), "save_dtype"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_nesting_decorators_and_threads():
    def product():
        return (ones(2, 2) @ ones(2, 2)).dtype.name

    seen = []
    with amp.auto_cast():
        kept = current_policy()
        for inner in amp.auto_cast(False), amp.auto_cast(level="O0"), amp.auto_cast(dtype="bfloat16"):
            seen += inner(product)(), product()
        thread = threading.Thread(target=lambda: seen.append(product()))
        thread.start()
        thread.join()
    assert seen == ["float32", "float16", "float32", "float16", "bfloat16", "float16", "float32"]
    with pytest.raises(KeyError), amp.auto_cast():
        raise KeyError
    assert not amp.is_autocast_enabled()
    with casting(kept):
        assert product() == amp.get_autocast_dtype() == "float16"


@pytest.mark.parametrize("half", HALVES)
def test_values_and_gradients_are_really_rounded(half):
    def rounded(array):
        return array.astype(getattr(proa, half).numpy).astype(np.float32)

    a, b = np.random.rand(2, 1, 1).astype(np.float32)
    x, w = proa.to_tensor(a), proa.to_tensor(b, stop_gradient=False)
    with amp.auto_cast(dtype=half):
        y = x @ w
    y.backward()
    np.testing.assert_array_equal(y.astype("float32").numpy(), rounded(rounded(a) * rounded(b)))
    np.testing.assert_array_equal(w.grad.numpy(), rounded(a), strict=True)


@pytest.mark.parametrize("has_hook", [False, True])
def test_backward_and_steps_ignore_the_policy(has_hook):
    def trained(context):
        proa.seed(1)
        layer = nn.Linear(3, 3)
        optimizer = proa.optimizer.Adam(parameters=layer.parameters(), weight_decay=0.1)
        if has_hook:
            layer.weight.register_hook(lambda grad: grad * 1.1)
        for _ in range(2):
            loss = layer(layer(proa.randn([2, 3]))).square().sum()
            with context:
                (grad,) = proa.grad(loss, layer.bias, retain_graph=True)
                loss.backward()
                optimizer.step()
        return np.concatenate([x.numpy().ravel() for x in (grad, layer.weight, layer.weight.grad)])

    np.testing.assert_array_equal(trained(amp.auto_cast(level="O2", use_promote=False)), trained(amp.auto_cast(False)))


@pytest.mark.parametrize("level", ["O1", "O2"])
def test_sequence_models_follow_float32(level):
    model = nn.LayerList([nn.Embedding(9, 8), nn.TransformerEncoderLayer(8, 2, 8, 0.0), nn.Linear(8, 8), nn.GRU(8, 4)])
    words, lengths = proa.to_tensor([[1, 2, 3], [4, 5, 6]]), proa.to_tensor([3, 2])

    def run():
        x = model[2](model[1](model[0](words), proa.ones([3, 3], "bool").tril()))
        _, state = model[3](x, sequence_length=lengths)
        out = model[3](x, state)[0]
        return out.astype("float32").numpy(), proa.grad(out, model[0].weight)[0].astype("float32").numpy()

    expected = run()
    amp.decorate(model, level=level)
    with amp.auto_cast(level=level):
        for actual, wanted in zip(run(), expected):
            np.testing.assert_allclose(actual, wanted, atol=0.02 * abs(wanted).max())


@pytest.mark.parametrize("half", HALVES)
def test_o2_keeps_activations_in_16_bits(half):
    layers = [nn.Conv2D(3, 3, 3, padding=1), nn.BatchNorm2D(3), nn.ReLU(), nn.MaxPool2D(2), nn.AdaptiveAvgPool2D(1)]
    model = amp.decorate(nn.Sequential(*layers), level="O2", dtype=half)
    for set_mode in (model.train, model.eval):
        set_mode()
        x = ones(2, 3, 4, 4)
        with amp.auto_cast(level="O2", dtype=half):
            for layer in model:
                x = layer(x)
                assert x.dtype.name == (x + x).dtype.name == half
    assert [param.dtype.name for param in model.parameters()] == [half] * 2 + ["float32"] * 4


def test_decorate_leaves_excluded_layers_and_lower_levels():
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2)), nn.Conv1D(1, 1, 1), nn.LayerNorm(2))
    assert amp.decorate(model) is model and model[0].weight.dtype is proa.float32
    amp.decorate([model], level="O2", excluded_layers=[model[1], nn.Conv1D])
    assert [param.dtype.name for param in model.parameters()] == ["float16"] * 2 + ["float32"] * 6


def test_save_dtype():
    model = amp.decorate(nn.Sequential(nn.Linear(2, 2)), level="O2", save_dtype="float32")
    state = copy.deepcopy(model).state_dict()
    assert {value.dtype for value in state.values()} == {proa.float32}
    model.set_state_dict({key: value * 0 + 3 for key, value in state.items()})
    np.testing.assert_array_equal(model[0].bias.numpy(), np.full(2, 3, np.float16), strict=True)


@pytest.mark.parametrize(("master_weight", "expected"), [(None, 1 - 2**-9), (False, 1)])
def test_master_weights_keep_small_updates(master_weight, expected):
    layer = nn.Linear(1, 1, nn.initializer.Constant(1), False)
    optimizer = proa.optimizer.SGD(2**-13, layer.parameters())
    assert amp.decorate(layer, optimizer, "O2", master_weight=master_weight) == (layer, optimizer)
    for _ in range(16):
        layer.weight.sum().backward()
        optimizer.step()
        optimizer.clear_grad()
    assert layer.weight.item() == expected


@pytest.mark.parametrize(("master_grad", "expected"), [(True, 2049), (False, 2048)])
@pytest.mark.parametrize("read", [lambda layer: layer.weight, lambda layer: layer(proa.to_tensor([0]))])
def test_master_grad_accumulates_in_float32(master_grad, expected, read):
    layer = amp.decorate(nn.Embedding(1, 1), level="O2", master_grad=master_grad)
    for _ in range(2):
        for factor in (2048, 1):
            (read(layer) * factor).backward()
        assert layer.weight.grad.item() == expected
        layer.clear_gradients()
        assert layer.weight.grad.dtype is (proa.float32 if master_grad else proa.float16)
