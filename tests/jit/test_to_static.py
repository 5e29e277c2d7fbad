import copy
import inspect
import pickle
import weakref

import numpy as np
import pytest

import proa
from proa import nn
from proa._engine import backends
from proa._engine.core import recorder
from proa._engine.core.trie import trie
from proa.jit import enable_to_static, ignore_module, not_to_static, to_static
from proa.static import InputSpec

deferred = pytest.mark.skipif(recorder.immediate, reason="immediate mode has no graphs to compile")


def ones(*shape, dtype="float32"):
    return proa.to_tensor(np.ones(shape, dtype))


@to_static
def affine(x, scale=2.0):
    """Scale and shift."""
    return x * scale + 1


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.inner, self.norm, self.drop, self.gain = nn.Linear(4, 3), nn.BatchNorm1D(3), nn.Dropout(0.3), 1.0

    def forward(self, x):
        return self.drop(self.norm(self.inner(x))) * self.gain


class DecoratedNet(Net):
    @to_static(input_spec=[InputSpec([None, 4])], full_graph=True)
    def forward(self, x):
        return super().forward(x)


@pytest.fixture
def plans(monkeypatch):
    """For each plan made from here on, whether it was compiled whole."""
    made, make_plan = [], backends.make_plan
    recorder.synchronize()
    trie.clear()

    def spy(graph, spare, *, whole):
        made.append(whole)
        return make_plan(graph, spare, whole=whole)

    monkeypatch.setattr(backends, "make_plan", spy)
    yield made
    enable_to_static(True)


def train(convert):
    proa.seed(1)
    net = DecoratedNet() if convert == "method" else to_static(Net()) if convert == "layer" else Net()
    optimizer = proa.optimizer.Momentum(0.1, parameters=net.parameters())

    def step(x):
        loss = ((net(x) - 1) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    step = to_static(step) if convert == "step" else step
    batches = np.random.default_rng(0).standard_normal((4, 8, 4), np.float32)
    return [float(step(proa.to_tensor(x))) for x in batches], {k: v.numpy() for k, v in net.state_dict().items()}


@pytest.mark.parametrize("convert", ["layer", "method", "step"])
def test_training_gives_the_same_bits(convert):
    np.testing.assert_equal(train(convert), train(None))


@deferred
@pytest.mark.parametrize("enabled", [True, False])
def test_it_compiles_at_first_sight_and_never_cuts(plans, enabled):
    enable_to_static(enabled)
    y = affine(affine(ones(3)))
    assert plans == []
    assert y.numpy().tolist() == [7, 7, 7]
    assert plans == [enabled]


@deferred
def test_the_hint_outlasts_cuts_before_and_inside_the_body(plans):
    @to_static
    def branching(x):
        return x * 3 - 1 if float(x.sum() + 1) > 0 else x

    pending = ones(3) * 2 * 2
    recorder.state.recorder.armed = True
    assert branching(pending).numpy().tolist() == [11, 11, 11]
    assert plans == [False, True, True]


def test_the_body_always_runs():
    net, x = to_static(Net()), ones(2, 4)
    net.eval()
    before = net(x).numpy()
    net.gain = 2.0
    np.testing.assert_array_equal(net(x).numpy(), 2 * before)


@pytest.mark.parametrize("kind", [Net, DecoratedNet])
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda net: pickle.loads(pickle.dumps(net))], ids=["copy", "pickle"])
def test_a_converted_layer_is_itself_and_can_be_copied(kind, clone):
    net, x = kind(), ones(2, 4)
    net.eval()
    keys, expected = list(net.state_dict()), net(x).numpy()
    assert to_static(net, input_spec=[InputSpec([2, 4])]) is net
    assert list(net.state_dict()) == keys
    twin = clone(net)
    twin.gain = 2.0
    np.testing.assert_array_equal(twin(x).numpy(), 2 * expected)
    np.testing.assert_array_equal(net(x).numpy(), expected)
    with pytest.raises(ValueError, match=r"says \[2, 4\]"):
        twin(ones(3, 4))


def test_a_new_spec_replaces_the_old():
    net = to_static(to_static(Net(), input_spec=[InputSpec([2, 4])]), input_spec=[InputSpec([3, 4])])
    assert net(ones(3, 4)).shape == [3, 3]
    with pytest.raises(ValueError, match=r"says \[3, 4\]"):
        to_static(net)(ones(2, 4))


def test_a_converted_function_looks_like_the_original():
    assert (affine.__name__, affine.__doc__) == ("affine", "Scale and shift.")
    assert str(inspect.signature(affine)) == "(x, scale=2.0)"
    assert pickle.loads(pickle.dumps(affine)) is affine
    assert not_to_static(len) is not_to_static()(len) is len
    assert ignore_module([np]) is None


def test_the_last_signature_is_kept_but_not_the_tensors():
    x = ones(2, 5)
    spec, alive = x._value.spec, weakref.ref(x)
    affine(x, scale=3.0)
    del x
    assert affine._last_call()[:2] == ([spec], {"scale": 3.0})
    assert alive() is None


@to_static(input_spec=[InputSpec([None, 3]), [InputSpec([2], "int64"), 5], {"mask": InputSpec([-1], None)}])
def nested(x, pair=None, extras=None):
    return "called"


def test_inputs_that_fit():
    assert nested(ones(7, 3)) == "called"
    assert nested(ones(1, 3), (ones(2, dtype="int64"), 6), extras={"mask": ones(9, dtype="bool")}) == "called"
    assert to_static(lambda *xs: len(xs), input_spec=[ones(2), np.ones(3)])(ones(2), ones(3, dtype="float64")) == 2


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nested(ones(2, 4)), ValueError, r"nested: argument x has shape \[2, 4\], but .* \[-1, 3\]"),
        (lambda: nested(x=ones(3)), ValueError, r"x has shape \[3\]"),
        (lambda: nested(ones(2, 3, dtype="float64")), TypeError, "x is float64, but input_spec says float32"),
        (lambda: nested(1.5), TypeError, "x must be a tensor"),
        (lambda: nested(None, [ones(2), 5]), TypeError, r"pair\[0\] is float32"),
        (lambda: nested(None, ones(2)), TypeError, "pair must be a list of 2"),
        (lambda: nested(None, extras={"mask": ones(1, 1)}), ValueError, r"extras\['mask'\] has shape"),
        (lambda: nested(None, extras={}), TypeError, r"a dict with \['mask'\]"),
        (lambda: DecoratedNet()(ones(2, 5)), ValueError, r"DecoratedNet.forward: argument x has shape \[2, 5\]"),
        (lambda: to_static(Net(), [InputSpec([1]), InputSpec([1])]), ValueError, r"2 entries, .* takes only \(x\)"),
        (lambda: to_static(Net(), InputSpec([1])), TypeError, "input_spec must be a list"),
        (lambda: to_static(Net(), backend="tvm"), ValueError, "'tvm'"),
        (lambda: to_static(Net), TypeError, "an instance of Layer"),
        (lambda: InputSpec(3), TypeError, "list or a tuple"),
        (lambda: InputSpec([1.5]), ValueError, "1.5"),
        (lambda: InputSpec([1], "float31"), TypeError, "float31"),
        (lambda: InputSpec([1]).batch([2, 3]), ValueError, "one size"),
        (lambda: InputSpec([]).unbatch(), ValueError, "no axis"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_input_spec():
    spec = InputSpec([None, 3], "int64", "ids")
    assert repr(spec) == "InputSpec(shape=(-1, 3), dtype=paddle.int64, name=ids, stop_gradient=False)"
    assert spec.unbatch().batch([4]) is spec
    assert spec == InputSpec.from_tensor(ones(4, 3, dtype="int64"), "ids") != InputSpec([4, 3], "int64")
    assert len({InputSpec.from_numpy(np.ones(2)), InputSpec((2,), proa.float64)}) == 1
