"""A loaded model gives the bits of the original, in both modes and through training."""

import copy
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import proa
from proa import jit, nn
from proa.nn import functional as F
from proa.static import InputSpec
from proa.static.nn import cond, while_loop


def _flat(tree):
    tree = list(tree.values()) if isinstance(tree, dict) else tree
    return [leaf for item in tree for leaf in _flat(item)] if isinstance(tree, list | tuple) else [tree]


def assert_same(got, wanted):
    for a, b in zip(_flat(got), _flat(wanted), strict=True):
        np.testing.assert_array_equal(a.numpy(), b.numpy(), strict=True)


@pytest.fixture
def reloaded(tmp_path):
    def reloaded(model, *shapes, **options):
        jit.save(model, tmp_path / "net", [InputSpec(shape) for shape in shapes] or None, **options)
        return jit.load(tmp_path / "net")

    proa.seed(0)
    return reloaded


def _cnn():
    return nn.Sequential(
        nn.Conv2D(2, 4, 3, padding=1, padding_mode="reflect"), nn.BatchNorm2D(4), nn.ReLU(), nn.MaxPool2D(2),
        nn.Flatten(), nn.Dropout(0.3), nn.Linear(16, 3),
    )  # fmt: skip


class Masked(nn.Layer):
    def __init__(self):
        super().__init__()
        self.block = nn.TransformerEncoderLayer(4, 2, 8, bias_attr=False)

    def forward(self, x):
        return self.block(x, (x[..., 0] > -1)[:, None, None, :])


class Tied(nn.Layer):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 4), nn.Linear(4, 4)
        self.second.weight = self.first.weight
        self.register_buffer("shift", proa.randn([4]))

    def forward(self, x):
        with proa.no_grad():
            gate = self.first(x)
        stopped = self.second(x)
        stopped.stop_gradient = True
        self.seen = y = self.second(self.first(x) + self.shift * 2) * gate + stopped
        return y.reshape([x.shape[0], -1]) / x.shape[1]


MODELS = {
    "cnn": (_cnn, [None, 2, 4, 4]),
    "lstm": (lambda: nn.LSTM(4, 3, 2, "bidirect", dropout=0.2), [None, None, 4]),
    "rnn": (lambda: nn.BiRNN(nn.GRUCell(4, 2), nn.SimpleRNNCell(4, 2, "relu")), [None, None, 4]),
    "attention": (Masked, [None, None, 4]),
    "tied": (Tied, [None, None, 4]),
}


@pytest.mark.parametrize("name", MODELS)
def test_evaluation_and_fine_tuning(name, reloaded):
    make, shape = MODELS[name]
    model = make()
    state = proa.get_rng_state()
    loaded = reloaded(model, shape)
    assert model.training and not loaded.training and proa.in_dynamic_mode() and not hasattr(model, "seen")
    assert proa.get_rng_state() == state
    assert set(loaded.state_dict()) == set(model.state_dict())
    small, large = (proa.randn([size or n for size in shape]) for n in (1, 3))
    assert_same(loaded(small), model.eval()(small))
    for net in model, loaded:
        proa.seed(1)
        optimizer = proa.optimizer.SGD(0.1, parameters=net.train().parameters())
        for _ in range(2):
            _flat(net(large))[0].square().mean().backward()
            optimizer.step()
            optimizer.clear_grad()
    assert_same([loaded.state_dict()[key] for key in model.state_dict()], model.state_dict())
    assert_same(reloaded(loaded)(large), model.eval()(large))


def test_two_loads_and_a_copy_share_nothing(reloaded, tmp_path):
    model, x = nn.LSTMCell(2, 2), proa.ones([1, 2])
    first, second = reloaded(model, [None, 2]), jit.load(tmp_path / "net")
    third = copy.deepcopy(first)
    first.parameters()[0].set_value(np.zeros((8, 2), "float32"))
    assert_same([second(x), third(x)], [model(x)] * 2)
    assert not np.array_equal(first(x)[0].numpy(), model(x)[0].numpy())
    assert {p.name for p in first.parameters()}.isdisjoint(p.name for p in second.parameters())


class Scaled(nn.Layer):
    def __init__(self, width):
        super().__init__()
        self.fc = nn.Linear(width, 2)

    @jit.to_static
    def forward(self, x, label=None, scale=1.0):
        y = self.fc(x) * scale
        return y if label is None else (y, F.cross_entropy(y, label))

    @jit.to_static(input_spec=[InputSpec([None])])
    def shifted(self, x):
        return x + self.fc.bias.sum() + 1


def test_each_instance_is_saved_with_its_own_last_call(reloaded):
    narrow, wide = Scaled(3), Scaled(5)
    narrow(proa.ones([2, 3]), scale=2.0), wide(proa.ones([2, 5]))
    loaded, x = reloaded(narrow), proa.randn([7, 3])
    assert_same([loaded(x=x), loaded.shifted(x[0])], [narrow(x, scale=2.0), narrow.shifted(x[0])])
    with pytest.raises(ValueError, match="inputs are unknown"):
        reloaded(Scaled(3))
    count = len(Scaled.forward._last_calls)
    del wide
    gc.collect()
    assert len(Scaled.forward._last_calls) == count - 1


def test_a_model_that_needs_its_batch_size_keeps_it(reloaded):
    function = jit.to_static(lambda x: sum(row for row in x))
    function(proa.ones([2, 3]))
    loaded = reloaded(function)
    assert loaded(proa.ones([2, 3])).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match=r"has shape \[4, 3\]"):
        loaded(proa.ones([4, 3]))


def test_output_spec_prunes_calls_and_inputs(reloaded):
    model, x = Scaled(3), proa.randn([2, 3])
    y, loss = model(x, proa.to_tensor([0, 1]))
    for output in y, 0:
        assert_same(reloaded(model, [None, 3], output_spec=[output])(x), y)
    with pytest.raises(ValueError, match="need label"):
        reloaded(model, [None, 3], output_spec=[loss])
    with pytest.raises(ValueError, match="tensors from the last call"):
        reloaded(model, [None, 3], output_spec=[x])


def test_control_flow_and_its_gradients(reloaded):
    def function(x):
        y = cond(x.sum() > 0, lambda: x * 3, lambda: x.square())
        return while_loop(lambda y, n: y.sum() < 50, lambda y, n: (y * 2, n + 1), [y, proa.zeros([], "int64")])

    loaded = reloaded(function, [None])
    for values in [1.0, 2.0], [-1.0, -2.0, 0.5]:
        x = proa.to_tensor(values, stop_gradient=False)
        got, wanted = loaded(x), function(x)
        assert_same([got, proa.grad(got[0], x)], [wanted, proa.grad(wanted[0], x)])


def test_plain_data_of_every_kind(reloaded, tmp_path):
    def function(batch):
        x = batch["x"].clone()
        x[..., :1] = -np.inf
        with proa.amp.auto_cast(dtype="bfloat16"):
            low = batch["a"] @ batch["a"].T
        return {"y": (x.astype(np.float64) + np.arange(3) * np.float32(2), low), "z": proa.ones([1], proa.int32)}

    jit.save(function, tmp_path / "net", [{"x": InputSpec([None, 3]), "a": InputSpec([2, 3])}])
    batch = {"a": proa.randn([2, 3]), "x": proa.randn([4, 3])}
    result = jit.load(tmp_path / "net")(batch)
    assert_same(result, function(batch))
    assert type(result["y"]) is tuple and result["y"][1].dtype is proa.bfloat16


def test_the_default_dtype_is_that_of_saving(reloaded):
    loaded = reloaded(lambda x: proa.ones([1]), [1])
    x = proa.ones([1])
    proa.set_default_dtype("float64")
    try:
        assert loaded(x).dtype is proa.float32 and proa.get_default_dtype() == "float64"
    finally:
        proa.set_default_dtype("float32")


def test_a_model_that_cannot_be_traced_in_training_is_saved_for_evaluation(reloaded):
    class Picky(nn.Layer):
        def forward(self, x):
            return x * np.linalg.norm(x.tolist()) if self.training else x + 1

    loaded = reloaded(Picky(), [1])
    assert loaded(proa.ones([1])).item() == 2
    with pytest.raises(RuntimeError, match="evaluation only"):
        loaded.train()(proa.ones([1]))


class Cell(nn.GRUCell):
    def forward(self, x, states=None):
        return super().forward(x * 2, states)


def _with_own_cell():
    stack = nn.GRU(4, 2)
    stack[0].cell = Cell(4, 2)
    return stack


class Counter(nn.Layer):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", proa.zeros([1]))

    def forward(self, x):
        self.count = self.count + 1
        return x * self.count


def _through_a_view(x):
    y = x * 2
    y[0][1] = 0.0
    return y


def _hooked():
    attention = nn.MultiHeadAttention(4, 2)
    attention.q_proj.register_forward_post_hook(lambda layer, inputs, output: output * 2)
    return attention


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lambda x: x * len(set(x.flatten().tolist())), r"at .*test_save.py:\d+"),
        (lambda: lambda x: [x[i] for i in range(x.shape[0])], "fix that size in input_spec"),
        (_with_own_cell, "Cell is Python of your own|has been replaced"),
        (_hooked, "q_proj has a hook"),
        (Counter, "assigns another tensor"),
        (lambda: _through_a_view, "shares its elements"),
    ],
)
def test_what_a_graph_cannot_hold_is_refused(make, message, reloaded, tmp_path):
    with pytest.raises(RuntimeError, match=message):
        reloaded(make(), [None, 3, 4])
    assert proa.in_dynamic_mode() and not list(tmp_path.iterdir())


def test_other_threads_stay_eager_while_a_model_is_traced(reloaded):
    def function(x):
        with ThreadPoolExecutor(1) as pool:
            return x * pool.submit(lambda: nn.ReLU()(proa.full([1], 3.0)).item()).result()

    assert reloaded(function, [1])(proa.ones([1])).item() == 3


def test_a_converted_layer_and_a_decoder_with_caches(reloaded):
    class Decoder(nn.Layer):
        def __init__(self):
            super().__init__()
            self.block = nn.TransformerDecoderLayer(4, 2, 8)

        def forward(self, x):
            y, cache = self.block(x, x, cache=self.block.gen_cache(x))
            return self.block(y, x, cache=cache)

    model, x = jit.to_static(Decoder().eval()), proa.randn([2, 3, 4])
    model(x[:1])
    assert_same(reloaded(model)(x), model(x))


def test_bad_calls_are_named(reloaded, tmp_path):
    loaded = reloaded(nn.Linear(2, 2), [None, 2])
    with pytest.raises(TypeError, match=r"takes the tensors \['input'\]"):
        loaded(proa.ones([1, 2]), 3)
    with pytest.raises(ValueError, match="float64"):
        loaded(proa.ones([1, 2], "float64"))
    with pytest.raises(ValueError, match="file prefix"):
        jit.save(loaded, f"{tmp_path}/")
    with pytest.raises(ValueError, match="'model_filename'"):
        jit.load(tmp_path / "net", model_filename="x")
