"""What published packages for segmentation, detection, GANs and physics turned out to rely on."""

import importlib

import numpy as np
import pytest
import recorded
from nn import label_cases
from support import backend, tensor

import proa
from proa import nn
from proa._cli.check import lookup
from proa.nn import functional as F
from proa.nn import initializer


@pytest.fixture(autouse=True)
def _on_numpy():
    with backend("reference"):
        yield


@pytest.mark.parametrize("name", label_cases.LOSSES)
def test_a_computed_label_is_trained_only_where_paddle_trains_it(name):
    recorded.check(label_cases.gradients(name), recorded.read(label_cases.__file__)[name])


@pytest.mark.parametrize("shape", [(3,), (4, 3), (2, 2, 3)])
def test_linear_with_a_vector_drops_the_last_axis(shape):
    x, weight = np.arange(np.prod(shape), dtype="float32").reshape(shape), tensor(np.float32([1, -2, 4]), leaf=True)
    y = F.linear(tensor(x), weight, proa.to_tensor(0.5))
    y.sum().backward()
    assert y.tolist() == (x @ [1, -2, 4] + 0.5).tolist() and weight.grad.tolist() == x.reshape(-1, 3).sum(0).tolist()


def test_concat_takes_single_numbers():
    shape = proa.shape(proa.ones([2, 5]))
    assert proa.concat([shape[1], shape[0], shape]).tolist() == [5, 2, 2, 5]


def test_activations_can_be_found_by_searching_their_module():
    found = {name.lower(): kind for name, kind in vars(nn.layer.activation).items()}
    assert [found[name] for name in ("relu", "prelu", "hardswish")] == [nn.ReLU, nn.PReLU, nn.Hardswish]


def test_parameters_and_initializers():
    weight = nn.Parameter.from_tensor(proa.ones([2]), trainable=False)
    weight.initialize()
    assert weight.tolist() == [1, 1] and not weight.trainable
    initializer.Constant(3)(weight, weight.block)
    assert weight.tolist() == [3, 3]
    assert proa.create_parameter([2], "float32", default_initializer=initializer.Assign([[1, 2, 3]] * 2)).shape == [
        2,
        3,
    ]
    initializer.TruncatedNormal(weight, std=0.02)  # a mistake, but a harmless one
    with pytest.raises(ValueError, match="holds almost none"):
        initializer.TruncatedNormal(a=20, b=21)(weight)


def test_check_knows_the_second_keywords_of_layers():
    assert lookup.refused(nn.Softmax, ["dim", "axis", "other"]) == ["other"]
    assert lookup.refused(F.layer_norm, ["eps", "other"]) == ["other"]


def test_private_helpers():
    from proa.compat.paddle.base.framework import non_static_only

    from proa.utils.download import _get_unique_endpoints
    from proa.vision.transforms.transforms import _check_input

    assert non_static_only(abs)(-1) == 1
    assert _get_unique_endpoints(["b:2", "a:2", "a:1"]) == {"a:1", "b:2"}
    assert (_check_input(1.5, "contrast"), _check_input(0, "contrast")) == ([0, 2.5], None)
    assert _check_input(0.25, "hue", center=0, bound=(-0.5, 0.5), clip_first_on_zero=False) == [-0.25, 0.25]


def test_names_that_are_only_imported_say_so_when_used():
    helper = importlib.import_module("proa.compat.paddle.common_ops_import").LayerHelper("op", input=proa.ones([1]))
    assert helper.input_dtype() == proa.float32
    assert importlib.import_module("proa.compat.paddle.pir").Value is proa.static.Variable
    with pytest.raises(NotImplementedError, match="LayerHelper cannot append"):
        helper.append_op()
