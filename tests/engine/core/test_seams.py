"""A loss that changes shape at every step, behind a network that does not."""

from unittest import mock

import numpy as np
import pytest
import support

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine import backends
from proa._engine.core.autograd import backward

LOSSES = {
    "mask": lambda y, hidden, k: y.flatten()[proa.arange(y.size) < k].square().mean(),
    "slices": lambda y, hidden, k: (
        y[0, :, : k % 7 + 1].sum() - y[1, : k % 3 + 1].exp().mean() * hidden.flatten()[:k].sum()
    ),
    "rows": lambda y, hidden, k: sum(y.reshape([-1, 8])[proa.arange(k + i) % 5].tanh().sum() for i in range(2)),
    "itself": lambda y, hidden, k: (y + proa.ones([k]).sum()).sum() + y.flatten()[:k].sum() * 0,
    "parts": lambda y, hidden, k: F.l1_loss(y.split(2, 1)[k % 2].flatten()[:k], proa.zeros([k])),
}


def trained(loss_of, retain=False):
    """The weights after each step, and how many plans with a convolution's gradient each step made."""
    proa.seed(0)
    layers = [nn.Sequential(nn.Conv2D(4, 4, 3, padding=1), nn.BatchNorm2D(4), nn.ReLU()) for _ in range(4)]
    optimizer = proa.optimizer.Adam(0.01, parameters=nn.LayerList(layers).parameters())
    x, states, plans, make_plan = proa.randn([2, 4, 8, 8]), [], [], backends.make_plan

    def has_network(graph):
        return any(n.op.name == "conv_weight_grad" or (n.op.graph and has_network(n.op.graph)) for n in graph.nodes)

    def counting(graph, spare, *, whole):
        plans[-1] += bool(has_network(graph))
        return make_plan(graph, spare, whole=whole)

    with mock.patch.object(backends, "make_plan", counting):
        for k in range(3, 15):
            plans.append(0)
            hidden = layers[1](layers[0](x))
            y = layers[3](layers[2](hidden))
            assert y.sum() > -1
            loss = loss_of(y, hidden, k)
            if retain:
                loss.backward(retain_graph=True)
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            states.append(np.concatenate([each.numpy().ravel() for each in optimizer._parameters()]))
    return np.stack(states), plans


@pytest.mark.parametrize(("name", "retain"), [*((name, False) for name in LOSSES), ("slices", True)])
def test_the_network_is_not_planned_again_and_no_bit_changes(name, retain):
    parted, plans = trained(LOSSES[name], retain)
    with mock.patch.object(backward, "stretches_of", lambda nodes: ([nodes], False)):
        whole, _ = trained(LOSSES[name], retain)
    support.assert_same_bits(parted, whole)
    assert retain or plans[-3:] == [0, 0, 0]  # A second pass begins with the loss, in the first one's graph.
