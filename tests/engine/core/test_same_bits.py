"""The same seed gives the same bits, whatever the mode, the thread count or the vector width."""

import contextlib
import functools
from unittest import mock

import numpy as np
import pytest
import support

import proa
import proa.nn.functional as F
from proa import nn
from proa._engine.backends.cpu.lowering import repeats, tasks
from proa._engine.backends.cpu.plan import CpuPlan
from proa._engine.ir.patterns import Generalizer


class Mixed(nn.Layer):
    """Large enough for Winograd, split sums, rematerialisation and several threads to take part."""

    def __init__(self):
        super().__init__()
        self.image = nn.Sequential(
            nn.Conv2D(3, 64, 3, padding=1), nn.BatchNorm2D(64), nn.ReLU(),
            nn.Conv2D(64, 64, 3, padding=1), nn.BatchNorm2D(64), nn.ReLU(), nn.MaxPool2D(2),
            nn.Conv2D(64, 64, 3, 2, groups=64), nn.Dropout(0.2), nn.AvgPool2D(2), nn.Flatten(), nn.Linear(256, 24),
        )  # fmt: skip
        self.embed, self.lstm = nn.Embedding(50, 24), nn.LSTM(24, 24)
        self.attend, self.head = nn.TransformerEncoderLayer(24, 2, 40, 0.1, "gelu"), nn.Linear(24, 5)

    def forward(self, image, words):
        return self.head(self.image(image) + self.attend(self.lstm(self.embed(words))[0]).mean(1))


def train(wrap=lambda step: step):
    proa.seed(7)
    rng, model = np.random.default_rng(0), Mixed()
    optimizer = proa.optimizer.AdamW(1e-2, parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(0.5))

    @wrap
    def step(image, words, label):
        loss = F.cross_entropy(model(image, words), label)
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    batch = rng.standard_normal((8, 3, 20, 20), np.float32), rng.integers(50, size=(8, 7)), rng.integers(5, size=8)
    losses = [float(step(*map(proa.to_tensor, batch))) for _ in range(20)]
    assert losses[-1] < losses[0] / 2
    return {name: value.numpy() for name, value in model.state_dict().items()}


usual = functools.cache(train)

SETTINGS = {
    **{f"{count} threads": functools.partial(support.threads, count) for count in (1, 2, 3)},
    **{f"width {lanes}": functools.partial(support.vector_width, lanes) for lanes in support.WIDTHS},
    **{name: functools.partial(support.mode, name) for name in support.MODES},
    "to_static": contextlib.nullcontext,
}


@pytest.mark.parametrize("setting", SETTINGS)
def test_weights_after_twenty_steps(setting):
    expected = usual()
    with SETTINGS[setting]():
        actual = train(proa.jit.to_static) if setting == "to_static" else train()
    for name in expected:
        support.assert_same_bits(actual[name], expected[name], name)


def random_program(seed, library, make, read):
    """Ops, views, in-place writes and reads on square matrices, in proa or NumPy. It returns all that it saw."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([3, 17, 40]))
    leaves = [make(rng.standard_normal((n, n)).astype(np.float32)) for _ in range(2)]
    pool, seen = [leaf * 1 for leaf in leaves], []
    for _ in range(25):
        a, b = (pool[i] for i in rng.integers(len(pool), size=2))
        row, number = int(rng.integers(n)), float(rng.choice([0.5, -1.25, 2]))
        match int(rng.integers(11)):
            case 0:
                pool.append(a * number + b)
            case 1:
                pool.append(library.tanh(a * b))
            case 2:
                pool.append(a @ b / n)
            case 3:
                pool.append(a - a.mean(row % 2)[None])
            case 4:
                pool.append(a.T)
            case 5:
                pool.append(a[::-1])
            case 6:
                pool.append(library.concat([a[row:], b[:row]]))
            case 7:
                a[row] = b[:, row] * number
            case 8:
                part = a[:, row::2]
                part[...] = part * number
            case 9:
                a[...] = library.sin(b)
            case 10:
                seen.append(read(a[row]))
    return leaves, pool, seen


def run_in_proa(seed):
    leaves, pool, seen = random_program(seed, proa, lambda x: proa.to_tensor(x, stop_gradient=False), proa.Tensor.numpy)
    sum((x * x).mean() for x in pool).backward()
    return seen + [x.numpy() for x in pool], [leaf.grad.numpy() for leaf in leaves]


def run_in_numpy(seed, nudge=0.0):
    class Library:
        tanh, sin, concat = np.tanh, np.sin, np.concatenate

    _, pool, seen = random_program(seed, Library, lambda x: x.astype(np.float64) + nudge, np.copy)
    return seen + pool, sum((x * x).mean() for x in pool)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_with_views_writes_and_reads(seed):
    values, grads = run_in_proa(seed)
    for actual, expected in zip(values, run_in_numpy(seed)[0], strict=True):
        support.assert_close(actual.astype(np.float64), expected, 1e-4, floor=1)
    slope = (run_in_numpy(seed, 1e-6)[1] - run_in_numpy(seed, -1e-6)[1]) / 2e-6
    assert sum(grad.sum(dtype=np.float64) for grad in grads) == pytest.approx(slope, rel=1e-3, abs=1e-3)

    for mode, count, lanes in zip(support.MODES, (1, 2, 3), np.roll(support.WIDTHS, seed)):
        with support.mode(mode), support.threads(count), support.vector_width(lanes):
            other_values, other_grads = run_in_proa(seed)
        for actual, expected in zip(other_values + other_grads, values + grads, strict=True):
            support.assert_same_bits(actual, expected, f"{mode}, {count} threads, width {lanes}")


@pytest.mark.parametrize("width", [3, 6, 20, 50])
def test_many_narrow_rows(width):
    """These are folded into wide rows, beside a product, a row vector, a column vector and a slice."""
    arrays = [np.random.randn(*shape).astype(np.float32) for shape in [(2064, 9), (9, width), (width,), (2064, 1)]]

    def results(x, w, row, column):
        y = x @ w + row
        return [y, y.sum(0), (y * column).sum(0), (x @ w)[::-1].max(0), (x[:, :3] + 1).sum(0)]

    runs = []
    for mode, lanes in zip(support.MODES, support.WIDTHS):
        with support.mode(mode), support.vector_width(lanes):
            runs.append([result.numpy() for result in results(*map(proa.to_tensor, arrays))])
    for expected, first, *others in zip(results(*arrays), *runs):
        support.assert_close(first, expected, 1e-5)
        for other in others:
            support.assert_same_bits(other, first)


def test_plans_that_reuse_earlier_work_for_changing_lengths(monkeypatch):
    """A plan serves many lengths, and repeated layers are lowered once. Lengths meet other sizes, and 1."""

    def losses_and_weights():
        proa.seed(3)
        blocks = [nn.Sequential(nn.Conv1D(8, 8, 3, padding=1), nn.BatchNorm1D(8), nn.GELU()) for _ in range(2)]
        encoder = nn.TransformerEncoder(nn.TransformerEncoderLayer(8, 2, 16, 0.1), 2)
        model = nn.LayerList([nn.Sequential(*blocks), nn.GRU(8, 8, 2), encoder])
        optimizer, rng, losses = proa.optimizer.SGD(0.1, model.parameters()), np.random.default_rng(0), []
        for length in [*range(3, 20), 2, 8, 4, 16, 33, 2, 8, 9]:
            x = model[0](proa.to_tensor(rng.standard_normal((2, 8, length), np.float32))).transpose([0, 2, 1])
            loss = (model[2](model[1](x)[0])[:, 1:] * x[:, :-1]).mean()
            loss.backward()
            optimizer.step()
            optimizer.clear_grad()
            losses.append(loss.numpy())
        return [*losses, *(value.numpy() for value in model.state_dict().values())]

    with monkeypatch.context() as patch, support.backend("cpu"):
        patch.setattr(tasks, "_can_be_copied", lambda task: False)
        patch.setattr(Generalizer, "learn", lambda *args: None)
        expected = losses_and_weights()
    with (
        support.backend("cpu"),
        mock.patch.object(CpuPlan, "bound", autospec=True, side_effect=CpuPlan.bound) as binds,
        mock.patch.object(repeats.Template, "copy", autospec=True, side_effect=repeats.Template.copy) as copies,
    ):
        for actual, wanted in zip(losses_and_weights(), expected, strict=True):
            support.assert_same_bits(actual, wanted)
    assert binds.call_count > 10 and copies.call_count > 100


@pytest.mark.parametrize(("depth", "dtype"), [(1024, np.float32), (1021, np.float32), (512, np.float64)])
def test_rows_a_page_apart_are_copied_before_a_wide_product(depth, dtype):
    wide, w = np.random.randn(101, 4096 // dtype().itemsize).astype(dtype), np.random.randn(depth, 530).astype(dtype)
    x, y = proa.to_tensor(wide), proa.to_tensor(w)
    found = (x[:, :depth] @ y).numpy()
    support.assert_close(found, wide[:, :depth] @ w, 1e-5)
    support.assert_same_bits(found[:, :9], (x[:, :depth] @ y[:, :9]).numpy())
