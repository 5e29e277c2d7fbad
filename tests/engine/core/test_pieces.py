"""What loops with changing shapes may cost, counted in plans, cuts and copies."""

from unittest import mock

import numpy as np
import pytest
import support

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine.core.bounds import bounds_of
from proa._engine.core.recorder import state
from proa._engine.ir import profile


@pytest.fixture
def active():
    with support.backend("cpu"), mock.patch.object(profile, "active", profile.Profile()) as active:
        yield active


def noise(*shape):
    return proa.to_tensor(np.random.randn(*shape).astype(np.float32))


def test_generating_makes_few_plans_and_grows_the_cache_in_place(active):
    cache, kept, addresses = noise(2, 3, 1, 8), [], set()
    expected = cache.numpy()
    for step in range(2000):
        new = noise(2, 3, 1, 8)
        cache = proa.concat([cache, new], 2)
        F.softmax(new @ cache.transpose([0, 1, 3, 2])).argmax().item()
        addresses.add(cache._value.data.address)
        expected = np.concatenate([expected, new.numpy()], 2)
        if step % 500 == 7:  # One that the program keeps must not change, nor must a second continuation of it.
            kept += [(cache, expected), (proa.concat([cache, -new], 2), np.concatenate([expected, -new.numpy()], 2))]
    assert active.plans.total() < 20 and len(addresses) < 40
    for tensor, array in [*kept, (cache, expected)]:
        support.assert_same_bits(tensor.numpy(), array)


def looping(lengths):
    """For each step of a loop over so many turns, how many plans and cuts it took."""
    cell, head = nn.GRUCell(4, 8), nn.Linear(8, 4)
    optimizer = proa.optimizer.SGD(0.01, [*cell.parameters(), *head.parameters()])
    for length in lengths:
        before = profile.active.plans.total(), profile.active.cuts.total()
        x, hidden, loss = noise(3, 4), proa.zeros([3, 8]), proa.zeros([])
        for _ in range(length):
            hidden = cell(x, hidden)[0]
            x = head(hidden).tanh()
            loss = loss + (x * x).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        yield profile.active.plans.total() - before[0], profile.active.cuts.total() - before[1]


def test_a_loop_of_ever_new_lengths_soon_needs_no_plans_and_is_whole_again_once_it_settles(active):
    steps = list(looping([*range(10, 60), *[20] * 40]))
    assert not any(plans for plans, _ in steps[25:50]) and all(cuts > 10 for _, cuts in steps[25:50])
    assert steps[-1] == (0, 1)


def test_models_that_each_repeat_are_not_cut(active):
    for length in range(10, 20):
        assert list(looping([length] * 5))[-1][1] == 1


def test_sizes_that_keep_coming_get_a_plan_of_their_own_and_the_profile_says_why(active):
    layer = nn.Linear(5, 5)
    for rows in [2, 3, 4, 5] + [7] * 110:
        layer(noise(rows, 5)).tanh().numpy()
    reasons = dict(list(active.plans))
    assert reasons["new sizes, from linear on"].file == __file__ and "the same sizes keep coming" in reasons


def test_weights_are_packed_once_until_they_change(active):
    layer = nn.Linear(80, 90, bias_attr=False)
    optimizer = proa.optimizer.SGD(0.5, layer.parameters())

    def packings():
        for rows in [5, 9, 7, 5, 12, 30]:
            x = noise(rows, 80)
            support.assert_close(layer(x).numpy(), x.numpy() @ layer.weight.numpy(), 1e-5)
        return sum(calls for work, calls in active.calls.items() if work.name == "pack for good")

    counts = [packings(), packings()]
    for _ in range(3):  # The later ones are in place.
        layer(noise(4, 80)).sum().backward()
        optimizer.step()
        optimizer.clear_grad()
        counts.append(packings())
    assert counts == [1, 1, 2, 3, 4]


_INDEX_OPS = [
    lambda a, b: a + b, lambda a, b: a - b, lambda a, b: a * b, lambda a, b: a // 3, lambda a, b: a % 5,
    lambda a, b: proa.where(a > b, a, b - 1), lambda a, b: proa.concat([a, b])[3:9], lambda a, b: a[b % 6],
    lambda a, b: proa.argsort(a), lambda a, b: (a[:, None] * b).argmin(1),
    lambda a, b: (a * 50).astype("int8").astype("int64"),
    lambda a, b: a // (b % 4 + 1), lambda a, b: a % -4, lambda a, b: a + proa.arange(6),
]  # fmt: skip


def test_no_element_lies_outside_the_bounds_of_a_pending_value():
    rng, known = np.random.default_rng(0), 0
    with support.backend("reference"):
        for _ in range(300):
            pool = [proa.to_tensor(rng.integers(-9, 10, 6)) for _ in range(2)]
            for _ in range(3):
                pool.append(rng.choice(_INDEX_OPS)(pool[-1], pool[rng.integers(len(pool))]))
            if (bounds := bounds_of(pool[-1]._value)) is not None:
                known += 1
                assert bounds[0] <= pool[-1].numpy().min() and pool[-1].numpy().max() <= bounds[1]
    assert known > 150


def test_indices_that_cannot_be_out_of_range_cut_no_graph(active):
    table, scores = noise(4, 3), noise(4, 6) @ noise(6, 10)
    with proa.no_grad():
        picked = table[scores.flatten().topk(3)[1] // 10] + table[scores.argmax(0)][:3]
    assert state.recorder.slots and not active.cuts
    best = np.argsort(-scores.numpy().ravel())[:3] // 10
    support.assert_same_bits(picked.numpy(), table.numpy()[best] + table.numpy()[scores.numpy().argmax(0)][:3])
    with proa.no_grad(), pytest.raises(IndexError):
        table[(scores * 1).argmax(1) * 0 + 4]
