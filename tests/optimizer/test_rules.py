"""Each optimizer against 20 steps of Paddle 3.3.1, with groups, decay and clipping."""

import numpy as np
import pytest

import proa as paddle
from proa import nn, optimizer, regularizer


def trained(name, options, grouped):
    rng = np.random.default_rng(0)
    own = paddle.ParamAttr(learning_rate=1.0 if name == "Rprop" else 0.5, regularizer=regularizer.L1Decay(0.05))
    attrs = [None, None if grouped else own, paddle.ParamAttr(need_clip=False)]
    params = given = [paddle.create_parameter([2, 3], "float32", attr=attr) for attr in attrs]
    for param in params:
        param.set_value(rng.normal(size=(2, 3)).astype("float32"))
    if grouped:
        first = {"learning_rate": 0.3, "weight_decay": 0.02, "beta1": 0.8, "momentum": 0.5, "epsilon": 1e-3}
        given = [{"params": params[:1], "grad_clip": nn.ClipGradByValue(0.7), **first}, {"params": params[1:]}]
    decay = {} if name in ("Lamb", "Rprop") else {"weight_decay": 0.1}
    clip = nn.ClipGradByNorm(1.5) if grouped else nn.ClipGradByGlobalNorm(1.0)
    opt = getattr(optimizer, name)(learning_rate=0.05, parameters=given, grad_clip=clip, **decay, **options)
    for _ in range(20):
        noise = [paddle.to_tensor(rng.normal(size=(2, 3)).astype("float32")) for _ in params]
        sum((param * (param * 0.5 + shift)).sum() for param, shift in zip(params, noise)).backward()
        opt.step()
        opt.clear_grad()
    return [param.numpy()[0, 0] for param in params]


# The first element of each parameter.
PADDLE = [
    ("SGD", {}, False, [0.116562, 1.090799, -0.879863]),
    ("SGD", {}, True, [0.137114, 0.556063, -0.879863]),
    ("Momentum", {}, True, [0.142141, -0.807019, -0.066689]),
    ("Momentum", {"use_nesterov": True}, False, [0.057045, 0.13188, -0.217551]),
    ("ASGD", {"batch_num": 3}, False, [0.107013, 1.089204, -0.778087]),
    ("Adagrad", {"initial_accumulator_value": 0.1}, True, [0.134998, 0.96222, -2.015151]),
    ("Adadelta", {}, True, [0.129025, 1.299895, -2.321754]),
    ("RMSProp", {}, False, [0.048006, 0.528577, -1.075185]),
    ("RMSProp", {"centered": True}, True, [0.155472, -0.023083, -0.953933]),
    ("Rprop", {}, False, [0.176333, 0.003808, 0.311557]),
    ("Adam", {}, False, [0.196794, 0.846294, -1.469519]),
    ("Adam", {"amsgrad": True}, True, [0.151256, 0.418994, -1.469528]),
    ("AdamW", {}, False, [0.222367, 0.795309, -1.318504]),
    ("AdamW", {}, True, [0.151703, 0.361487, -1.318504]),
    ("Adamax", {}, True, [0.144732, 0.643568, -1.796441]),
    ("NAdam", {}, True, [0.142683, 0.561043, -1.638119]),
    ("RAdam", {}, True, [0.124459, 1.037089, -1.726431]),
    ("Lamb", {}, False, [0.193948, 0.821638, -1.265388]),
]


@pytest.mark.parametrize("name, options, grouped, expected", PADDLE)
def test_follows_paddle(name, options, grouped, expected):
    np.testing.assert_allclose(trained(name, options, grouped), expected, atol=1e-5)


def rosenbrock(**options):
    point = paddle.to_tensor([-1.2, 1.0], "float64", stop_gradient=False)
    opt = optimizer.LBFGS(parameters=[point], **options)

    def closure():
        opt.clear_grad()
        loss = 100 * (point[1] - point[0] ** 2) ** 2 + (1 - point[0]) ** 2
        loss.backward()
        return loss

    return point, opt, closure


def test_lbfgs_finds_the_minimum():
    point, opt, closure = rosenbrock(max_iter=50, history_size=3, line_search_fn="strong_wolfe")
    assert float(opt.step(closure)) == pytest.approx(24.2)
    np.testing.assert_allclose(point.numpy(), [1, 1], atol=1e-4)


def test_lbfgs_resumes_exactly():
    (point, opt, closure), (other, resumed, other_closure) = (
        rosenbrock(learning_rate=0.3, max_iter=3, max_eval=9, history_size=3) for _ in range(2)
    )
    opt.step(closure)
    other.set_value(point)
    resumed.set_state_dict(opt.state_dict())
    assert float(opt.step(closure)) == float(resumed.step(other_closure)) < 24
    np.testing.assert_array_equal(point.numpy(), other.numpy())


@pytest.mark.parametrize(
    "name, options, error, text",
    [
        ("SGD", {"learning_rate": "fast"}, TypeError, "learning_rate"),
        ("SGD", {"parameters": None}, AttributeError, "parameters"),
        ("SGD", {"parameters": [1.0]}, TypeError, "must be a tensor"),
        ("SGD", {"parameters": [{"learning_rate": 1.0}]}, ValueError, "'params'"),
        ("SGD", {"grad_clip": 1.0}, TypeError, "grad_clip"),
        ("SGD", {"weight_decay": "l2"}, TypeError, "weight decay"),
        ("Adam", {"beta1": 1.0}, ValueError, "beta1"),
        ("Adam", {"epsilon": -1}, ValueError, "epsilon"),
        ("AdamW", {"weight_decay": regularizer.L2Decay(0.1)}, TypeError, "weight_decay"),
        ("ASGD", {"learning_rate": None, "parameters": None}, ValueError, "learning_rate"),
        ("ASGD", {"batch_num": -2, "parameters": None}, ValueError, "batch_num"),
        ("Rprop", {"etas": (1.5, 2)}, ValueError, "etas"),
        ("LBFGS", {"weight_decay": 0.1}, NotImplementedError, "weight_decay"),
    ],
)
def test_bad_arguments(name, options, error, text):
    with pytest.raises(error, match=text):
        getattr(optimizer, name)(**{"parameters": [paddle.ones([1])]} | options)


def test_a_layer_in_place_of_its_parameters_is_named():
    with pytest.raises(TypeError, match=r"SGD: parameters must be a list .* got one Linear"):
        optimizer.SGD(0.1, nn.Linear(1, 1))
