"""Programs whose sizes change. Each takes a seed's generator, and gives its function of two sizes and their ranges.

The ranges cross each choice that fixes the order of a sum. The function draws its arrays from a generator of its own.
"""

import numpy as np

import proa
import proa.nn.functional as F
from proa import nn


def _noise(rng, *shape, dtype="float32"):
    return proa.to_tensor(rng.standard_normal(shape, np.float32)).astype(dtype).detach()


def _trained(outputs, *sources):
    """The outputs, and the gradients of their squares."""
    leaves = [
        leaf for source in sources for leaf in (source.parameters() if isinstance(source, nn.Layer) else [source])
    ]
    sum((y * y).astype("float32").sum() for y in outputs).backward()
    grads = [leaf.grad for leaf in leaves if leaf.grad is not None]
    for leaf in leaves:
        leaf.grad = None
    return [*outputs, *grads]


def _leaf(rng, *shape, dtype="float32"):
    x = _noise(rng, *shape, dtype=dtype)
    x.stop_gradient = False
    return x


def dense_layers(choose):
    width, dtype = choose.choice([3, 24, 64]), choose.choice(["float32", "float32", "float64", "bfloat16"])
    net = nn.Sequential(nn.Linear(width, 20), nn.LayerNorm(20), nn.GELU(), nn.Linear(20, 70)).to(dtype=dtype)

    def step(rng, rows, _):
        x = _leaf(rng, rows, width, dtype=dtype)
        return _trained([F.softmax(net(x)), x.sum(0), x.sum()], net, x)

    return step, [0, 1, 2, 5, 6, 24, 64, 96, 97, 400, 1023, 1024, 1026, 2047, 2048, 3100, 9300], [1]


def products(choose):
    is_transposed = bool(choose.integers(2))

    def step(rng, m, n):
        a, b = _leaf(rng, m, n), _leaf(rng, *([m, n] if is_transposed else [n, m]))
        y = proa.matmul(a, b, transpose_y=is_transposed)
        return _trained([y - y.sum(1, keepdim=True), a.sum(0), proa.ones([1, m]) @ a], a, b)

    return step, [0, 1, 2, 7, 16, 57, 64, 65, 130, 1030], [0, 1, 3, 16, 56, 64, 300, 1100, 2100]


def long_rows(choose):
    def step(rng, rows, length):
        x = _leaf(rng, rows, length)
        return _trained([F.log_softmax(x), x.mean(1), x.var(0)], x)

    return step, [2, 3, 7, 8, 9], [2, 17, 2048, 2049, 16384, 16385, 40000, 65537]


def attention(choose):
    layer = nn.TransformerEncoderLayer(32, int(choose.choice([1, 2, 4])), 48, 0.1)

    def step(rng, batch, length):
        x = _leaf(rng, batch, length, 32)
        return _trained([layer(x)[:, 1:], layer(x[:, ::-1])[:, -1]], layer, x)

    return step, [1, 2, 3, 4], [1, 2, 3, 8, 16, 31, 32, 48, 64, 65, 130]


def images(choose):
    channels, pool = int(choose.choice([3, 16, 24])), choose.choice([nn.MaxPool2D(2), nn.MaxPool2D(3, 2, 1)])
    net = nn.Sequential(
        nn.Conv2D(channels, 24, 3, padding=1), nn.BatchNorm2D(24), nn.ReLU(), pool,
        nn.Conv2D(24, 24, 3, padding=1, groups=24), nn.Conv2D(24, 8, 3, 2, 1), nn.AvgPool2D(2, 1, 1),
        nn.Upsample(scale_factor=2, mode="bilinear"), nn.Conv2DTranspose(8, 3, 2, 2), nn.AdaptiveAvgPool2D(3),
    )  # fmt: skip

    def step(rng, batch, width):
        x = _leaf(rng, batch, channels, 14, width)
        return _trained([net(x)], net, x)

    return step, [1, 2, 3, 8], [2, 3, 8, 13, 14, 24, 37, 90]


def winograd(choose):
    net = nn.Sequential(nn.Conv2D(32, 48, 3, padding=1), nn.ReLU())

    def step(rng, batch, width):
        x = _leaf(rng, batch, 32, 16, width)
        return _trained([net(x)], net, x)

    return step, [2, 3, 8], [2, 3, 5, 16, 40, 101, 260]


def transcripts(choose):
    rnn, head = choose.choice([nn.LSTM, nn.GRU])(8, 16, direction="bidirect"), nn.Linear(32, 9)

    def step(rng, steps, length):
        x = _leaf(rng, 3, steps, 8)
        logits, labels = head(rnn(x)[0]).transpose([1, 0, 2]), proa.to_tensor(rng.integers(1, 9, (3, length), np.int32))
        loss = F.ctc_loss(logits, labels, proa.full([3], steps, "int64"), proa.full([3], length, "int64"))
        return _trained([loss], rnn, head, x)

    return step, [1, 2, 3, 8, 9, 16, 40], [1, 2, 3, 4]


def selections(choose):
    table = nn.Embedding(50, 12)

    def step(rng, count, picked):
        x, ids = _leaf(rng, count + 1, 12), proa.to_tensor(rng.integers(count + 1, size=picked))
        rows = proa.index_add(x, ids, 0, table(ids % 50))
        best = proa.topk(rows[:, 0], min(picked, count + 1))[0]
        chosen = rows[rows[:, 1] > 0]
        return _trained([best, chosen, proa.concat([rows, x[ids]]).sort(0), F.pad(rows, [1, 0, 0, 2])], table, x)

    return step, [0, 1, 2, 11, 12, 63, 64, 200], [0, 1, 2, 12, 64, 65, 300]


def differences(choose):
    """Sizes that are computed inside ops, and come to be 0 or 1 while those of the operands are not."""

    def step(rng, rows, more):
        x, y = _leaf(rng, rows, rows + more), _leaf(rng, 1, 2, rows + 1)
        q, r = proa.linalg.qr(x)
        others = F.pad(y, [1, 2], "reflect", data_format="NCL"), proa.diag_embed(y, 1), x.diagonal(1), x.cumsum(1)
        return _trained([q * 2, r, *others, proa.searchsorted(x.sort(1), x).astype("float32")], x, y)

    return step, [2, 3, 4, 5, 9], [0, 1, 2, 3]


def caches(choose):
    """The cache is dropped for a longer one, or kept beside it."""

    def step(rng, length, kept):
        cache = _noise(rng, 2, 3, 1, 8)
        results = []
        for index in range(length):
            cache = proa.concat([cache, _noise(rng, 2, 3, 1, 8)], 2)
            results.append(proa.to_tensor((cache * cache).sum(2).numpy()))
            if index % kept == 0:
                results.append(cache)
        return [*results, cache]

    return step, [1, 3, 9, 40], [2, 7, 100]


def loops(choose):
    """The structure changes too: a loop with shared weights, whose embedding is tied to the head or is not."""
    table, cell, is_tied = nn.Embedding(30, 8), nn.GRUCell(16, 8), bool(choose.integers(2))

    def step(rng, steps, length):
        memory, ids = _leaf(rng, 3, length, 8), proa.to_tensor(rng.integers(30, size=(3, steps)))
        state, outputs = proa.zeros([3, 8]), []
        for t in range(steps):
            weights = F.softmax((memory * state.unsqueeze(1)).sum(2, keepdim=True), 1)
            state = cell(proa.concat([table(ids[:, t]), (weights * memory).sum(1)], 1), state)[0]
            first, second = state.split(2, 1)
            outputs.append(proa.matmul(state, table.weight, transpose_y=True) if is_tied and t % 3 else first * second)
        return _trained([proa.concat(outputs, 1)], table, cell, memory)

    return step, list(range(1, 14)), [1, 2, 5, 8]


def assignments(choose):
    """A detector makes a class of each box, and a beam search traces back as many steps as it took."""

    def step(rng, count, beams):
        ids, parents = (proa.to_tensor(rng.integers(high, size=(count, 2, beams))) for high in (count + 1, beams))
        return [F.one_hot(ids, count + 1).sum(2), F.gather_tree(ids, parents)]

    return step, [0, 1, 2, 3, 6, 7, 9, 10, 12, 15, 17, 18, 25, 33], [1, 3, 4, 5]


# How many seeds of each the tests run.
PROGRAMS = {
    dense_layers: 3, products: 2, long_rows: 1, attention: 1, images: 2, winograd: 1, transcripts: 1, selections: 1,
    differences: 2, caches: 1, loops: 3, assignments: 1,
}  # fmt: skip
