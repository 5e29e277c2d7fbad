"""An optimizer has one state, whether it steps eagerly or in a program."""

import numpy as np
import pytest

import proa
from proa import nn, static
from proa._lib.mode import eagerly

X = np.arange(6, dtype="float32").reshape(2, 3)


def _built():
    with eagerly():
        proa.seed(0)
        layer = nn.Linear(3, 2)
        optimizer = proa.optimizer.Adam(0.1, parameters=layer.parameters())
    return layer, optimizer


def _step(layer, optimizer):
    with eagerly():
        layer(proa.to_tensor(X)).square().mean().backward()
        optimizer.step()
        optimizer.clear_grad()


def _arrays(optimizer):
    return [tensor.numpy() for tensor in optimizer.state_dict().values()]


@pytest.mark.parametrize("steps", ["ee", "ep", "pe", "pep", "elp", "ple"])  # eager, program, load the own state
def test_eager_steps_and_runs_share_the_state(run, steps):
    (layer, optimizer), (other, reference) = _built(), _built()
    optimizer.minimize(layer(static.data("x", [None, 3])).square().mean())
    for step in steps:
        if step == "l":
            optimizer.set_state_dict(dict(zip(optimizer.state_dict(), _arrays(optimizer))))
            continue
        run(x=X) if step == "p" else _step(layer, optimizer)
        _step(other, reference)
    assert len(_arrays(optimizer)) == 8
    for got, wanted in zip(_arrays(optimizer), _arrays(reference), strict=True):
        np.testing.assert_array_equal(got, wanted)
