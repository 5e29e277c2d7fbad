"""Ties, corners and promotions whose results `rule_cases.json` holds for several releases of Paddle.

Running this file on a real release rewrites that release's part. A case that the release refuses is left out of it.
"""

import json
import math
import pathlib

import numpy as np

RECORD = pathlib.Path(__file__).with_suffix(".json")
INF, NAN = math.inf, math.nan
TIED = [[1, 3, 3, 0], [2, 2, 2, 2], [0, 0, 5, -1]]
INTEGERS, FLOATS = np.array([7, -7, 2]), np.array([2.5, 2.5, 2.5], "float32")


def sloped(function, *values):
    """A case that gives the result, and each input's gradient under unequal weights."""

    def case(p):
        inputs = [p.to_tensor(np.array(value, "float32"), stop_gradient=False) for value in values]
        y = function(p, *inputs)
        if not y.stop_gradient:
            (y.flatten() * p.arange(1, int(y.size) + 1, dtype=y.dtype)).sum().backward()
        return [y, *(p.zeros_like(x) if x.grad is None else x.grad for x in inputs)]

    return case


def on(function, *values):
    return lambda p: [function(p, *map(p.to_tensor, values))]


def loss(name, *values, label=None, **options):
    def function(p, *inputs):
        labels = [] if label is None else [p.to_tensor(label)]
        return getattr(p.nn.functional, name)(*inputs, *labels, reduction="none", **options)

    return sloped(function, *values)


def binarized(p, x):
    y = x * 2
    y.set_value(p.sign(y).detach())
    return y * y


def decayed(kind, **group):
    def case(p):
        attr = p.ParamAttr(initializer=p.nn.initializer.Constant(1.0), regularizer=p.regularizer.L2Decay(2.0))
        w = p.create_parameter([1], "float32", attr=attr)
        optimizer = getattr(p.optimizer, kind)(0.1, parameters=[{"params": [w], **group}])
        (w * -1).sum().backward()
        optimizer.step()
        return [w]

    return case


def drawn(kind, *values):
    """The mean moves each event by as much as itself, whatever was drawn."""

    def case(p):
        parameters = [p.to_tensor([value], stop_gradient=False) for value in values]
        getattr(p.distribution, kind)(*parameters).sample([3]).sum().backward()
        return [parameters[-2].grad]

    return case


def decoded(p):
    """Two counters that end on reaching 3."""

    class Counter:
        tracks_own_finished = False

        def initialize(self, inits):
            return inits, inits, p.to_tensor([False, False])

        def step(self, time, inputs, states):
            return states + 1, states + 1, inputs, (states + 1 >= 3).flatten()

        def finalize(self, outputs, states, lengths):
            return outputs, states

    return p.nn.dynamic_decode(Counter(), p.to_tensor([[0.0], [1.0]]), impute_finished=True, return_length=True)


CASES = {
    "max": sloped(lambda p, x: p.max(x, 1), TIED),
    "min": sloped(lambda p, x: x.min(), [[1, 2], [1, 1]]),
    "amax": sloped(lambda p, x: p.amax(x, 1), TIED),
    "amin": sloped(lambda p, x: p.amin(x, 1), TIED),
    "maximum": sloped(lambda p, x, y: p.maximum(x, y), [1, 2, 3], [2]),
    "minimum": sloped(lambda p, x, y: p.minimum(x, y), [1, 2, 3], [2]),
    "argmax past NaN": on(lambda p, x: p.argmax(x, 1), [[1, NAN, 3], [NAN, 2, 1], [NAN, NAN, NAN]]),
    "argmin past NaN": on(lambda p, x: p.argmin(x, 1), [[1, NAN, 0], [NAN, 2, 3]]),
    "median": sloped(lambda p, x: p.median(x, 1), [[1, 2, 2, 2, 3]]),
    "median between two": sloped(lambda p, x: p.median(x), [1, 2, 4, 8]),
    "nanmedian": sloped(lambda p, x: p.nanmedian(x), [1, 2, 2, 2, 3, NAN]),
    "quantile": sloped(lambda p, x, q: p.quantile(x, q), [1, 2, 4], 0.3),
    "maxout": sloped(lambda p, x: p.nn.functional.maxout(x.reshape([1, 12, 1, 1]), 4), TIED),
    "clip": sloped(lambda p, x: p.clip(x, 0, 3), TIED),
    "clip of integers": on(lambda p, x: p.clip(x, -1.5, 3.5), INTEGERS),
    "logit at eps": sloped(lambda p, x: p.logit(x, 0.25), [0.1, 0.25, 0.75]),
    "round": on(lambda p, x: p.round(x), [0.5, 1.5, 2.5, -0.5, -2.5, 0.49999997, 8388609.0]),
    "hardshrink": sloped(lambda p, x: p.nn.functional.hardshrink(x), [-0.5, 0.25, 0.5, 1]),
    "remainder": sloped(lambda p, x, y: x % y + x, [3, -3], [2, 2]),
    "divide": on(lambda p, x, y: p.divide(x, y), INTEGERS, [2, 2, 2]),
    "integers / integers": on(lambda p, x, y: x / y, INTEGERS, [2, 2, 2]),
    "integers * floats": on(lambda p, x, y: x * y, INTEGERS, FLOATS),
    "integers / floats": on(lambda p, x, y: x / y, INTEGERS, FLOATS),
    "integers < floats": on(lambda p, x, y: x < y, INTEGERS, FLOATS),
    "floats * integers": on(lambda p, x, y: y * x, INTEGERS, FLOATS),
    "array - integers": on(lambda p, x: FLOATS - x, INTEGERS),
    "bools * integers": on(lambda p, x: (x > 0) * x, INTEGERS),
    "integers * number": on(lambda p, x: x * 2.5, INTEGERS),
    "weight of lerp": sloped(lambda p, x, y, weight: p.lerp(x, y, weight), [0, 1], [3, 5], [0.5]),
    "bounds of clip": sloped(lambda p, x, low, high: p.clip(x, low, high), [0, 2, 4], [1], [3]),
    "largest size": sloped(lambda p, x: p.norm(x, INF, 1), [[1, -1, 0]]),
    "largest column": sloped(lambda p, x: p.linalg.matrix_norm(x, 1), [[1, -1], [1, 1]]),
    "log of softmax": sloped(lambda p, x: p.nn.functional.softmax(x).log(), [[0, -200, 1]]),
    "masked log_softmax": sloped(lambda p, x: p.nn.functional.log_softmax(x), [[0, -INF, 1]]),
    "classes at the margin": loss("multi_margin_loss", [[1, 0, 0]], label=[0]),
    "factor of scale": sloped(lambda p, x, factor: p.scale(x, factor), [1, 2], [3]),
    "weights of bincount": sloped(lambda p, x: p.bincount(p.to_tensor([0, 0]), x) * x, [1, 2]),
    "prior": sloped(lambda p, x, prior: p.nn.functional.label_smooth(x, prior), [[0, 1]], [[0.2, 0.8]]),
    "set_value": sloped(binarized, [0.5, -3]),
    "cosine at the margin": loss("cosine_embedding_loss", [[1, 0]], [[0, 1]], label=[-1]),
    "triplet at the margin": loss("triplet_margin_loss", [[0, 0]], [[1, 0]], [[0, 2]], epsilon=0.0),
    "triplet tied by swap": loss("triplet_margin_loss", [[1, 0]], [[-1, 0]], [[0, 1]], epsilon=0.0, swap=True),
    "labels at the margin": loss("multi_label_margin_loss", [[1, 0, 0]], label=[[0, -1, 0]]),
    "nearest between pixels": sloped(
        lambda p, x: p.nn.functional.grid_sample(x, p.to_tensor([[[[-0.5, 0], [0.5, 0]]]]), "nearest"), [[[[1, 2, 3]]]]
    ),
    "resized to 1": on(
        lambda p, x: p.nn.functional.interpolate(x, [1], mode="linear", data_format="NCW"), [[[1.0, 2.0, 3.0]]]
    ),
    "finished sequences": decoded,
    "group without decay": decayed("SGD"),
    "group with decay": decayed("Momentum", weight_decay=0.5),
    "group under AdamW": decayed("AdamW", weight_decay=0.5),
    "sample of Normal": drawn("Normal", 1.0, 2.0),
    "sample of StudentT": drawn("StudentT", 3.0, 1.0, 2.0),
}


def results(p, name):
    return [[str(array.dtype), array.tolist()] for array in (np.array(each.numpy()) for each in CASES[name](p))]


if __name__ == "__main__":
    import paddle

    record = json.loads(RECORD.read_text()) if RECORD.exists() else {}
    for key in [key for key in record if key.startswith(paddle.__version__)]:
        del record[key]
    for name in CASES:
        if name in ("median", "nanmedian") and paddle.__version__ < "3.2":
            continue  # Which of the equal elements gets the gradient is an accident of the sort.
        try:
            record[f"{paddle.__version__}: {name}"] = results(paddle, name)
        except (TypeError, ValueError, AttributeError) as error:
            print(f"{name}: refused: {error!s:.80}")
    lines = [f"{json.dumps(key)}: {json.dumps(record[key])}" for key in sorted(record)]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
