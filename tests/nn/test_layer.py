"""The protocol of layers, parameters and containers."""

import copy
import inspect
import pickle
import re
import weakref

import numpy as np
import pytest

import proa
from proa import nn
from proa._engine.ir.spec import filter_order
from proa.nn.initializer import Constant


class Net(nn.Layer):
    def __init__(self):
        super().__init__()
        self.fc, self.norm = nn.Linear(2, 2), nn.BatchNorm1D(2)
        self.again = self.fc
        self.register_buffer("steps", proa.zeros([1], "int64"))
        self.scratch = proa.ones([2])

    def forward(self, x):
        return self.norm(self.fc(x))


def test_members_register_in_order_and_shared_ones_count_once():
    net, norm = Net(), ["norm.weight", "norm.bias", "norm._mean", "norm._variance"]
    assert [name for name, _ in net.named_parameters()] == ["fc.weight", "fc.bias", *norm]
    assert list(net.state_dict()) == ["steps", "fc.weight", "fc.bias", *norm, "again.weight", "again.bias"]
    assert [name for name, _ in net.named_buffers()] == ["steps", "scratch"]
    assert net.sublayers() == list(net.children()) == [net.fc, net.norm]
    visited = []
    net.apply(visited.append)
    assert visited == [net.fc, net.norm, net]
    assert not net.eval().norm.training and net.train().norm.training


def test_generated_names():
    layer = nn.BatchNorm2D(2)
    assert re.fullmatch(r"batch_norm2d_\d+", layer.full_name())
    assert [p.name for p in layer.parameters()] == [f"{layer.full_name()}.{n}" for n in ("w_0", "b_0", "w_1", "w_2")]
    assert [p.trainable for p in layer.parameters()] == [True, True, False, False]


def test_param_attr():
    attr = proa.ParamAttr("mine", Constant(3), learning_rate=0.5, trainable=False, need_clip=False)
    layer = nn.Linear(1, 1, attr, bias_attr=False)
    weight = layer.weight
    assert (weight.name, weight.item(), weight.stop_gradient, weight.need_clip) == ("mine", 3, True, False)
    assert weight.optimize_attr == {"learning_rate": 0.5} and layer.bias is None
    assert proa.create_parameter([2], "float64", is_bias=True).tolist() == [0, 0]


def test_attributes_and_tables_stay_in_step():
    net = Net()
    net._sub_layers["fc"] = other = nn.Identity()
    assert net.fc is other
    del net.norm
    net._sub_layers.pop("again")
    assert not hasattr(net, "norm") and not hasattr(net, "again") and not net.parameters()
    net.fc = nn.Parameter(proa.ones([1]))
    assert not net.sublayers() and list(net.state_dict()) == ["fc", "steps"]
    with pytest.raises(TypeError, match="'fc' must be a Parameter"):
        net.fc = proa.ones([1])
    net.fc = None
    assert net.fc is None and not net.parameters()


def test_a_forgotten_base_constructor_is_named():
    with pytest.raises(ValueError, match=r"super\(\).__init__"):
        Net.__new__(Net).fc = nn.ReLU()


def test_a_dropped_layer_is_freed_without_the_collector():
    weight = weakref.ref(Net().fc.weight)
    assert weight() is None


def test_hooks():
    layer = nn.Identity()
    first = layer.register_forward_pre_hook(lambda _, inputs: inputs[0] + 1)
    layer.register_forward_pre_hook(lambda _, inputs: inputs[0] * 2, prepend=True)
    layer.register_forward_post_hook(lambda _, inputs, output: (inputs, output))
    assert layer(5) == ((11,), 11)
    first.remove()
    assert layer(5) == ((10,), 10)
    broken, seen = nn.Layer(), []
    broken.register_forward_post_hook(lambda _, inputs, output: seen.append(inputs), always_call=True)
    with pytest.raises(NotImplementedError):
        broken(1)
    assert seen == [(1,)]
    layer.register_state_dict_hook(lambda state: {"extra": 1})
    assert nn.Sequential(layer).state_dict() == {"extra": 1}


@pytest.mark.filterwarnings("ignore:set_state_dict")
def test_loading_reports_what_does_not_fit():
    layer = nn.Linear(2, 2)
    state = {"weight": np.ones((3, 3), "float32"), "bias": np.ones(2), "other": 1}
    with pytest.raises(RuntimeError, match="weight"):
        layer.load_state_dict(state)
    assert layer.bias.tolist() == [0, 0]
    with pytest.warns(UserWarning, match="skipped weight"):
        assert layer.set_state_dict(state) == (["weight"], ["weight", "other"])
    assert layer.bias.tolist() == [1, 1] and layer.bias.dtype is proa.float32


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda layer: pickle.loads(pickle.dumps(layer))])
def test_copies_are_equal_and_independent(clone):
    net = Net()
    twin = clone(net)
    assert twin.again is twin.fc is twin._sub_layers["fc"] is not net.fc
    assert twin.fc.weight.tolist() == net.fc.weight.tolist() and twin.fc.weight.trainable
    Constant(7)(twin.fc.bias)
    twin._sub_layers["norm"] = nn.Identity()
    assert twin(proa.zeros([1, 2])).tolist() == [[7, 7]] and net.fc.bias.tolist() == [0, 0]


def test_filters_keep_their_layout():
    layer = nn.Conv2D(2, 3, 2)
    layer.set_state_dict({"weight": np.ones((3, 2, 2, 2), "float32"), "bias": np.zeros(3, "float32")})
    for each in (layer, copy.deepcopy(layer).to(dtype="float64")):
        assert each.weight._value.spec.order == filter_order(4)


def test_conversion_keeps_the_parameters_and_spares_integers():
    net = Net()
    weight = net.fc.weight
    net(proa.randn([3, 2])).sum().backward()
    net.to("cpu", "float64")
    assert net.fc.weight is weight and weight.dtype is weight.grad.dtype is net.scratch.dtype is proa.float64
    assert net.steps.dtype is proa.int64
    net.clear_gradients()
    assert net.norm.bias.grad.tolist() == [0, 0]


def test_lists_renumber():
    a, b, c = nn.ReLU(), nn.Tanh(), nn.Sigmoid()
    layers = nn.LayerList([a, b])
    layers.insert(1, c)
    assert list(layers) == [a, c, b] and layers[-1] is b and list(layers[1:]) == [c, b]
    del layers[0]
    assert dict(layers.named_children()) == {"0": c, "1": b}
    with pytest.raises(IndexError, match="index 2"):
        layers[2]
    named = nn.Sequential(("first", a), ("second", b))
    assert named["second"] is named.second is named[1] is b
    assert repr(nn.Sequential(named)) == (
        "Sequential(\n  (0): Sequential(\n    (first): ReLU()\n    (second): Tanh()\n  )\n)"
    )
    assert list(nn.ParameterList(nn.Linear(1, 1).parameters()).state_dict()) == ["0", "1"]


def test_keys_cannot_hide_methods():
    layers = nn.LayerDict({"train": nn.ReLU(), "training": nn.Tanh(), "keys": nn.Sigmoid()})
    layers.eval()
    assert list(layers.keys()) == ["train", "training", "keys"] and layers.train().training is True
    assert isinstance(layers.pop("training"), nn.Tanh) and layers.training is True and len(layers) == 2


def test_stateless_layers_take_their_functions_options():
    assert list(inspect.signature(nn.LeakyReLU).parameters) == ["negative_slope", "name"]
    layer = nn.LeakyReLU(0.5)
    assert layer(proa.to_tensor(-2.0)).item() == -1
    layer.negative_slope = 0.25
    assert layer(proa.to_tensor(-2.0)).item() == -0.5
    with pytest.raises(TypeError, match=r"MaxPool2D.*'kernel_size'"):
        nn.MaxPool2D()


def test_freezing_and_dropping_gradients():
    layer, x = nn.Linear(2, 1), proa.ones([1, 2])
    assert layer.requires_grad_(False)(x).stop_gradient
    layer.requires_grad_()(x).backward()
    layer.zero_grad(set_to_none=False)
    assert layer.bias.grad.tolist() == [0]
    layer.zero_grad()
    assert layer.bias.grad is None
