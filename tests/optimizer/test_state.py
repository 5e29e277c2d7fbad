"""Saving and loading optimizer state."""

import copy

import numpy as np
import pytest

import proa as paddle
from proa import nn, optimizer


def build(name="Adam", sizes=(2, 2, 2), dtype="float32", **options):
    model = nn.Sequential(*map(nn.Linear, sizes, sizes[1:]))
    model.to(dtype=dtype)
    rate = 0.1 if name == "Rprop" else optimizer.lr.ExponentialDecay(0.1, 0.5)
    return model, getattr(optimizer, name)(rate, parameters=model.parameters(), **options)


def train(model, opt, steps=1):
    for _ in range(steps):
        model(paddle.ones([1, 2], model[0].weight.dtype)).square().sum().backward()
        opt.step()
        opt.clear_grad()
        if not isinstance(opt._learning_rate, float):
            opt._learning_rate.step()
    return [param.numpy().tolist() for param in model.parameters()]


def as_arrays(state):
    return {key: value.numpy() if isinstance(value, paddle.Tensor) else value for key, value in state.items()}


@pytest.mark.parametrize(
    "name, options",
    [
        *((name, {}) for name in ("SGD", "Momentum", "Adam", "Adadelta", "RMSProp", "NAdam", "Rprop")),
        ("ASGD", {"batch_num": 2}),
        ("SGD", {"dtype": "float16", "multi_precision": True}),
        ("AdamW", {"dtype": "bfloat16", "multi_precision": True}),
    ],
)
@pytest.mark.parametrize("convert", [dict, as_arrays, lambda state: dict(reversed(state.items()))])
def test_resumes_bit_for_bit_in_a_rebuilt_model(name, options, convert):
    paddle.seed(0)
    (model, opt), (rebuilt, resumed) = build(name, **options), build(name, **options)
    train(model, opt, 3)
    rebuilt.set_state_dict(model.state_dict())
    resumed.set_state_dict(convert(opt.state_dict()))
    assert train(model, opt, 2) == train(rebuilt, resumed, 2)


def test_keys_are_paddles():
    model, opt = build(sizes=(2, 3))
    train(model, opt, 2)
    state, slots = opt.state_dict(), ("moment1", "moment2", "beta1_pow_acc", "beta2_pow_acc")
    assert set(state) == {f"{p.name}_{slot}_0" for p in model.parameters() for slot in slots} | {"LR_Scheduler"}
    np.testing.assert_allclose(state[f"{model[0].bias.name}_beta1_pow_acc_0"].numpy(), [0.9**3], rtol=1e-6)
    assert state["LR_Scheduler"] == {"last_epoch": 2, "last_lr": 0.025}


def test_frozen_and_unused_parameters_do_not_shift_the_match():
    (model, opt), (rebuilt, resumed) = build(sizes=(2, 2, 2, 2)), build(sizes=(2, 2, 2, 2))
    model[0].weight.stop_gradient = rebuilt[0].weight.stop_gradient = True
    train(model[2:], opt)
    rebuilt.set_state_dict(model.state_dict())
    resumed.set_state_dict(opt.state_dict())
    assert train(model, opt) == train(rebuilt, resumed)


@pytest.mark.parametrize(
    "other, drop, text",
    [
        ({"sizes": (2, 3, 2)}, "?", r"needs float32\[3\]"),
        ({"sizes": (2, 2)}, "?", "for 4 parameters"),
        ({"name": "Momentum"}, "?", "not state of this optimizer"),
        ({}, "b_0_moment2_0", "but needs"),
        ({}, "LR_Scheduler", "LR_Scheduler"),
    ],
)
def test_state_that_does_not_fit_raises_and_changes_nothing(other, drop, text):
    (model, opt), (_, target) = build(), build(**other)
    train(model, opt)
    with pytest.raises(ValueError, match=text):
        target.set_state_dict({key: value for key, value in opt.state_dict().items() if not key.endswith(drop)})
    assert target.state_dict() == {"LR_Scheduler": {"last_epoch": 0, "last_lr": 0.1}}


def test_a_deep_copy_trains_on_by_itself():
    model, opt = build()
    train(model, opt, 2)
    twins = copy.deepcopy((model, opt))
    assert train(model, opt) == train(*twins)
