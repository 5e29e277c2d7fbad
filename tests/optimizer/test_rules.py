"""Each optimizer against 20 steps of Paddle 3.3.1, with groups, decay and clipping."""

import numpy as np
import pytest
import recorded
from optimizer import rule_cases

import proa as paddle
from proa import nn, optimizer, regularizer

RECORDED = recorded.read(rule_cases.__file__)


@pytest.mark.parametrize("case", rule_cases.CASES, ids=str)
def test_follows_paddle(case):
    recorded.check(rule_cases.trained(*case), RECORDED[str(case)], 1e-5, 1e-5)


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
