import math
from unittest import mock

import numpy as np
import pytest

import proa
import proa.nn.functional as F
from proa import amp, nn
from proa import optimizer as optim
from proa._engine.core.recorder import synchronize
from proa._engine.ir import profile


def weight(value=1.0, dtype="float32"):
    return nn.Parameter(proa.to_tensor([value], dtype))


def by_step(scaler, optimizer, scaled):
    scaler.step(optimizer)
    scaler.update()


def by_minimize(scaler, optimizer, scaled):
    scaler.minimize(optimizer, scaled)


def with_clipping(scaler, optimizer, scaled):
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(optimizer._parameter_list, 100.0)
    by_step(scaler, optimizer, scaled)


def train(scaler, optimizer, loss, finish=by_step):
    scaled = scaler.scale(loss)
    scaled.backward()
    finish(scaler, optimizer, scaled)
    optimizer.clear_grad()


def scale_of(scaler):
    return scaler.state_dict()["scale"].item()


@pytest.mark.parametrize("finish", [by_step, by_minimize, with_clipping])
def test_the_scale_recovers_and_never_reaches_zero(finish):
    w, scaler = weight(), amp.GradScaler(init_loss_scaling=1024)
    optimizer = optim.SGD(0.1, [w])
    train(scaler, optimizer, w * math.inf, finish)
    assert (w.item(), scale_of(scaler)) == (1, 512)
    train(scaler, optimizer, w * 1, finish)
    assert w.item() == pytest.approx(0.9)
    for _ in range(200):
        train(scaler, optimizer, w * math.nan, finish)
    train(scaler, optimizer, w * 1, finish)
    assert (w.item(), scale_of(scaler)) == (pytest.approx(0.8), 1)


def test_the_scale_stays_finite():
    w, scaler = weight(), amp.GradScaler(incr_ratio=2.0**40, incr_every_n_steps=1)
    optimizer = optim.SGD(0.125, [w])
    for _ in range(6):
        train(scaler, optimizer, w * 1)
    assert (w.item(), scale_of(scaler)) == (0.25, 2.0**126)


def test_the_schedule_and_resuming_it():
    w, scales = weight(), []
    optimizer = optim.SGD(0.1, [w])
    scaler = amp.AmpScaler(True, 16, 4, 0.5, incr_every_n_steps=2, decr_every_n_nan_or_inf=2)
    for letter in "ggbgbbbbgg":
        train(scaler, optimizer, w * (1 if letter == "g" else math.inf))
        state, scaler = scaler.state_dict(), amp.GradScaler()
        scaler.load_state_dict(state)
        scales.append(scale_of(scaler))
    assert scales == [16, 64, 64, 64, 64, 32, 32, 16, 16, 64]


OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(0.1, params),
    "Momentum": lambda params: optim.Momentum(0.1, parameters=params, grad_clip=nn.ClipGradByGlobalNorm(0.1)),
    "ASGD": lambda params: optim.ASGD(0.1, 2, params, weight_decay=0.1),
    "lazy Adam": lambda params: optim.Adam(0.1, parameters=params, lazy_mode=True),
    "AdamW": lambda params: optim.AdamW(0.1, parameters=params),
    "Lamb": lambda params: optim.Lamb(0.1, parameters=params),
}


@pytest.mark.parametrize("level", ["O0", "O2"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_overflowing_step_leaves_no_trace(name, level):
    def trained(factors, scaler):
        proa.seed(0)
        model = nn.Sequential(nn.Embedding(5, 2, sparse=True), nn.Linear(2, 2))
        model, optimizer = amp.decorate(model, OPTIMIZERS[name](model.parameters()), level)
        for factor in factors:
            with amp.auto_cast(level=level):
                loss = model(proa.to_tensor([1, 3, 1])).astype("float32").sum() * factor
            train(scaler, optimizer, loss)
        slots = [slot for param in model.parameters() for slot in optimizer._slots[param].values()]
        return [x.numpy() for x in (*model.parameters(), *slots)]

    expected = trained([1.0, 1.0], amp.GradScaler(init_loss_scaling=64, use_dynamic_loss_scaling=False))
    actual = trained([math.inf, 1.0, math.nan, 1.0], amp.GradScaler(True, 64, use_dynamic_loss_scaling=False))
    unscaled = trained([1.0, 1.0], amp.GradScaler(False))
    for a, b, c in zip(actual, expected, unscaled, strict=True):
        np.testing.assert_array_equal(a, b)
        np.testing.assert_allclose(a, c, rtol=0 if level == "O0" else 0.01, atol=0 if level == "O0" else 1e-3)


def test_float16_gradients_really_overflow_and_small_ones_survive():
    layer = nn.Linear(1, 1, nn.initializer.Constant(1), False)
    layer, optimizer = amp.decorate(layer, optim.SGD(2.0**28, layer.parameters()), "O2")
    scaler, seen = amp.GradScaler(), []
    for factor in (1, 2.0**-30):  # 65536 is too large for float16, and 2**-30 too small.
        with amp.auto_cast(level="O2"):
            loss = layer(proa.ones([1])).astype("float32") * factor
        train(scaler, optimizer, loss)
        seen += layer.weight.item(), scale_of(scaler)
    assert seen == [1, 32768, 0.75, 32768]


@pytest.mark.parametrize("level", ["O1", "O2"])
@pytest.mark.parametrize("finish", [by_step, by_minimize, with_clipping])
def test_a_step_is_one_plan_that_updates_in_place(finish, level):
    model = nn.Sequential(nn.Conv2D(1, 4, 3), nn.BatchNorm2D(4), nn.ReLU(), nn.Flatten(), nn.Linear(16, 3))
    model, optimizer = amp.decorate(model, optim.Adam(parameters=model.parameters()), level)
    scaler, x, label = amp.GradScaler(), proa.randn([2, 1, 4, 4]), proa.to_tensor([0, 2])

    def steps(count):
        for _ in range(count):
            with amp.auto_cast(level=level):
                loss = F.cross_entropy(model(x), label)
            train(scaler, optimizer, loss, finish)
        # A parameter's slots may trade buffers among themselves.
        state = [part for p in model.parameters() if p.trainable for part in ([p], optimizer._slots[p].values())]
        return [{tensor._value.data.address for tensor in part if tensor.size > 1} for part in state]

    before = steps(4)
    with mock.patch.object(profile, "active", profile.Profile()) as report:
        after = steps(1), steps(2)
        synchronize()
    assert [reason for reason, _ in report.cuts.elements()] == ["optimizer step"] * 3
    assert after == (before, before)


def test_two_optimizers_skip_apart_and_share_a_plan():
    a, b, scaler = weight(), weight(), amp.GradScaler(init_loss_scaling=8)
    optimizers = optim.SGD(0.5, [a]), optim.SGD(0.5, [{"params": [b]}])
    synchronize()
    with mock.patch.object(profile, "active", profile.Profile()) as report:
        scaler.scale(a * math.inf + b).backward()
        for optimizer in optimizers:
            scaler.step(optimizer)
        scaler.update()
        optimizers[0].clear_grad()
    assert (a.item(), b.item(), b.grad.item(), scale_of(scaler), report.cuts.total()) == (1, 0.5, 1, 4, 1)


@pytest.mark.parametrize("finish", [by_step, by_minimize])
def test_a_step_of_the_users_own_is_not_called_on_overflow(finish):
    class Counting(optim.SGD):
        steps = 0

        def step(self):
            self.steps += 1
            super().step()

    w, scaler = weight(), amp.GradScaler()
    optimizer = Counting(0.5, [w])
    for factor in (math.inf, 1):
        train(scaler, optimizer, w * factor, finish)
    assert (w.item(), optimizer.steps) == (0.5, 1)


def test_a_failed_graph_takes_the_scale_back():
    w, scaler = weight(), amp.GradScaler(init_loss_scaling=8, incr_every_n_steps=1)
    with pytest.raises(IndexError):
        train(scaler, optim.SGD(0.5, [w]), F.cross_entropy(w.tile([1, 2]), proa.to_tensor([1]) + 1))
    assert (w.item(), scale_of(scaler)) == (1, 8)


def test_calls_out_of_order():
    w, scaler = weight(), amp.GradScaler()
    optimizer = optim.SGD(0.5, [w])
    scaler.scale(w * 3).backward()
    scaler.unscale_(optimizer)
    with pytest.raises(RuntimeError, match=r"unscale_\(\) has been called"):
        scaler.unscale_(optimizer)
    with pytest.raises(ValueError, match="among the optimizer's"):
        scaler.minimize(optimizer, w, parameters=[weight()])
    scaler.step(optimizer)
    for call in (scaler.step, scaler.unscale_):
        with pytest.raises(RuntimeError, match=r"since the last update"):
            call(optimizer)
    assert (w.grad.item(), w.item()) == (3, -0.5)


@pytest.mark.parametrize(
    ("name", "defaults", "good", "bad"),
    [
        ("init_loss_scaling", (65536, 32768), 4, 0),
        ("incr_ratio", (2, 2), 3, 1),
        ("decr_ratio", (0.5, 0.5), 0.25, 1),
        ("incr_every_n_steps", (2000, 1000), 5, 0),
        ("decr_every_n_nan_or_inf", (1, 1), 2, 1.5),
    ],
)
def test_settings(name, defaults, good, bad):
    for kind, default in zip((amp.GradScaler, amp.AmpScaler), defaults):
        scaler = kind()
        assert getattr(scaler, f"get_{name}")() == default
        getattr(scaler, f"set_{name}")(good)
        assert getattr(scaler, f"get_{name}")() == scaler.state_dict().get(name, scale_of(scaler)) == good
        with pytest.raises(ValueError, match=name):
            kind(**{name: bad})


def test_state_that_does_not_fit():
    scaler, off = amp.GradScaler(), amp.GradScaler(False)
    assert (off.state_dict(), off.is_enable(), off.is_use_dynamic_loss_scaling()) == ({}, False, False)
    for state in ({}, {"scale": 2.0}, scaler.state_dict() | {"scale": 2.0, "decr_ratio": 7}):
        with pytest.raises((RuntimeError, ValueError)):
            scaler.load_state_dict(state)
    assert scale_of(scaler) == 65536
