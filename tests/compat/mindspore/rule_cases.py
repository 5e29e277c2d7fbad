"""Operators, ties and kinks whose results `rule_cases.json` holds. Running this file on MindSpore 2.10 writes that."""

import json
import pathlib
from importlib import import_module

import numpy as np

if __name__ == "__main__":
    import mindspore as ms
else:
    import proa.compat.mindspore as ms

Tensor, nn, ops, mnp = ms.Tensor, ms.nn, ms.ops, import_module(f"{ms.__name__}.numpy")
RECORD = pathlib.Path(__file__).with_suffix(".json")
INF = float("inf")


def t(values, dtype="float32"):
    return Tensor(np.array(values, dtype))


def ramp(*shape):
    return t(np.arange(np.prod(shape)).reshape(shape))


def slopes(function, *inputs):
    """The result, and the gradients of a sum in which each of its elements has another weight."""

    def loss(*tensors):
        y = function(*tensors)
        return (y * (ramp(y.size) + 1).reshape(y.shape)).sum()

    tensors = [t(each) for each in inputs]
    return function(*tensors), ms.grad(loss, tuple(range(len(inputs))))(*tensors)


def assigned(x, index):
    x[index] = 9
    return x


def added_to():
    x = other = t([1, 2])
    x += 1
    return x, other


CORNERS = [-6, -3, -1, -0.5, 0, 0.5, 1, 3, 6]
KINKS = {
    "abs": ops.abs, "relu": ops.relu, "relu6": ops.relu6, "ReLU6": nn.ReLU6(), "leaky_relu": ops.leaky_relu,
    "LeakyReLU": nn.LeakyReLU(1.5), "hardswish": ops.hardswish, "HSwish": nn.HSwish(), "HSigmoid": nn.HSigmoid(),
    "hardtanh": ops.hardtanh, "Hardtanh": nn.Hardtanh(), "RReLU": nn.RReLU(0.2, 0.2), "ELU": nn.ELU(),
    "PReLU": nn.PReLU(), "HShrink": nn.HShrink(), "SoftShrink": nn.SoftShrink(), "Threshold": nn.Threshold(0.5, 2.0),
    "erfc": ops.erfc, "round": round, "clamp": lambda x: ops.clamp(x, -1, 1),
    "numpy.clip": lambda x: mnp.clip(x, -1, 1),
    "clip_by_value": lambda x: ops.clip_by_value(x, -1.0, 1.0), "maximum": lambda x: ops.maximum(x, 0),
    "fmod": lambda x: ops.fmod(x, 2.5), "%": lambda x: x % 3,
}  # fmt: skip
EQUALS = [[3, 1, 3, 1], [2, 4, 2, 4], [3, 3, 3, 3]]
TIES = {
    "max of all": lambda x: x.max(), "max by axis": lambda x: x.max(axis=1), "min": lambda x: x.min(1, keepdims=True),
    "max by axes": lambda x: x.max(axis=(1,)), "max with initial": lambda x: x.max(axis=1, initial=3.0),
    "max with index": lambda x: x.max(1)[0], "amax": lambda x: ops.amax(x, 1), "ReduceMin": ops.ReduceMin(),
    "aminmax": lambda x: ops.aminmax(x, axis=1)[0], "sort": lambda x: ops.sort(x, descending=True)[0],
    "median": lambda x: ops.median(x)[0], "global median": lambda x: ops.Median(True)(x)[0],
    "inf norm": lambda x: ops.norm(x, INF, 1),
    "-inf norm": lambda x: ops.vector_norm(x, -INF), "column norm": lambda x: ops.norm(x, 1),
    "row norm": lambda x: ops.matrix_norm(x, INF, keepdims=True), "numpy.norm": lambda x: mnp.norm(x, INF, 1),
    "pooling": lambda x: nn.MaxPool2d(2)(x.reshape(1, 1, 3, 4)),
}  # fmt: skip
SIGNS = t([1, -1, 1, -1])
LOSSES = {
    "BCELoss": (lambda x: nn.BCELoss(reduction="none")(x, t([0, 1, 0.5])), [0, 1, 0.25]),
    "hinge": (lambda x: nn.HingeEmbeddingLoss()(x, t([-1, 0, 2, -3])), [1, 0.5, 0.5, 0.5]),
    "ranking": (lambda x, y: ops.margin_ranking_loss(x, y, SIGNS), [0, 1, 1, 2], [0, 1, 2, 3]),
    "cosine": (lambda x: nn.CosineEmbeddingLoss()(x, t([[0, 1]]), t([-1], "int32")), [[1, 0]]),
    "short cosine": (lambda x: ops.cosine_embedding_loss(x, t([[1e-6, 0]]), t([1], "int32")), [[3e-6, 4e-6]]),
    "gaussian": (lambda v: nn.GaussianNLLLoss(eps=0.5)(t([1, 1, 1]), t([0, 0, 0]), v), [0.25, 0.5, 2]),
    "triplet": (
        lambda x: nn.TripletMarginWithDistanceLoss(lambda a, b: (a - b).abs().sum(1))(x, t([[1]]), t([[-2]])), [[0]]),
    "CTC of scores": (
        lambda x: nn.CTCLoss()(x, t([[1]], "int32"), t([2], "int32"), t([1], "int32")), [[[0.3, 1, -1]], [[0, 2, 1]]]),
    "global norm": (lambda x: ops.clip_by_global_norm((x,), 5.0)[0], [3, 4]),
    "xdivy": (ops.xdivy, [0, 0, 2], [0, 2, 4]),
    "MulNoNan": (ops.MulNoNan(), [2, 3], [0, 1]),
}  # fmt: skip
CASES = {
    "~ of integers": lambda: ~t([0, 1, -1], "int32"),
    "// and % of negatives": lambda: (t([-7, 7], "int32") // 2, t([-7, 7], "int32") % -2, 7 % t([-2.5])),
    "* by a 0-d tensor": lambda: (t([1e-3], "float16") * t(1e5), t(2, "int64") * t([3], "int32"), t([1]) * t(2, "d")),
    "/ by a 0-d tensor": lambda: (t([1e3], "float16") / t(1e5), t([1], "int32") / t(2, "int64")),
    "+ of a 0-d tensor": lambda: (t([1], "float16") + t(2), t([1], "int32") * t(2.5), t([1], "bool") * t(2, "int32")),
    "large integers": lambda: (t([3], "int32") * 2654435761, t([7], "uint8") + -3, t([7], "uint8") & -4),
    "== of a list": lambda: (t([1, 2]) == [1, 2], t([1, 2]) != ()),
    "+=": added_to,
    "running totals": lambda: (t([100] * 3, "uint8").cumsum(0), t([100] * 3, "uint8").cumprod(0)),
    "list of lists": lambda: (ramp(2, 3)[[[0, 1], [1, 0]]], assigned(ramp(2, 3), [[0, 1], [1, 0]])),
    "list of tensors": lambda: (ramp(2, 3)[[t(0, "int32"), t(1, "int32")]], ramp(2, 3)[[slice(None), 0]]),
    "list of integers": lambda: ramp(2, 3)[[1, 0]],
    "uint32": lambda: (t([3, 60000], "uint32") * t([2654435761], "uint32")).astype(ms.float64),
    "uint16": lambda: [each.astype(ms.int32) for each in (
        ops.invert(t([1], "uint16")), t([[3], [60000]], "uint16").reshape(2)[1] * t([3], "uint16"),
        t([-1], "int32").astype(ms.uint16), ops.cast(t([70000], "int32"), ms.uint16))],
}  # fmt: skip
CASES |= {f"kink of {name}": lambda f=function: slopes(f, CORNERS) for name, function in KINKS.items()}
CASES |= {f"tie of {name}": lambda f=function: slopes(f, EQUALS) for name, function in TIES.items()}
CASES |= {f"corner of {name}": lambda row=row: slopes(*row) for name, row in LOSSES.items()}


def case(function):
    CASES[function.__name__] = function
    return function


def old_methods(x):
    return x.max(1), x.min(1, True), x.max(1, keepdim=True), x.transpose(0, 1), x.transpose(1, 0)


def augmented(x):
    y = x * 1
    other, part = y, y[0]
    y *= 2
    return other, part


def blanked(x):
    x[0] = 7
    return x


class Blank(nn.Cell):
    def construct(self, x):
        x[0] = 7
        return x


class Around(nn.Cell):
    def __init__(self):
        super().__init__()
        self.blank, self.total = Blank(), ms.Parameter(t([1, 2]), "total")

    def construct(self, x):
        y = x * 1
        self.total += y.max(1)
        return self.blank(y), y * 1, self.total * 1


def first_maximum(x):
    return x.max(1)[0].sum()


@case
def under_jit():
    x = ramp(2, 3)
    return [ms.jit(function)(x) for function in (old_methods, augmented, blanked)], x, x.max(1)


@case
def in_graph_mode():
    ms.set_context(mode=ms.GRAPH_MODE)
    try:
        return Around()(ramp(2, 2)), ms.grad(first_maximum)(ramp(2, 2)), ramp(2, 2).max(1)
    finally:
        ms.set_context(mode=ms.PYNATIVE_MODE)


def changed(cell, x, **attributes):
    for name, value in attributes.items():
        setattr(cell, name, value)
    return cell(*x) if isinstance(x, tuple) else cell(x)


def conv():
    return nn.Conv2d(1, 1, 2, weight_init="ones", has_bias=True, bias_init="ones")


@case
def replaced_operators():
    image, strided, lookup = ramp(1, 1, 2, 4), conv(), nn.Embedding(2, 2, embedding_table=ramp(2, 2))
    strided(image)
    strided.conv2d.add_prim_attr("stride", (1, 1, 2, 2))
    return (
        strided(image),
        changed(conv(), image, conv2d=ops.Conv2D(1, 2, stride=2)),
        changed(nn.Conv1d(1, 1, 2, weight_init="ones"), image[0, :, :1], conv2d=ops.Conv2D(1, (1, 2))),
        changed(nn.Dense(2, 2, ramp(2, 2), "ones"), ramp(1, 2, 2), matmul=ops.MatMul()),
        changed(nn.BatchNorm1d(2), ramp(2, 2), bn_infer=ops.BatchNorm(False, 0.5)),
        changed(nn.LayerNorm((2,)), ramp(2, 2), layer_norm=ops.LayerNorm(1, 1, 0.5)),
        changed(lookup, t([1, 0], "int32"), gather=lambda table, ids, axis: ops.gather(table, ids, axis) * 2),
    )


@case
def changed_attributes():
    norm, x = nn.BatchNorm1d(2).set_train(), ramp(2, 2) - 2
    return (
        changed(conv(), ramp(1, 1, 2, 4), stride=(2, 2), pad_mode="valid"),
        changed(norm, x, eps=3.0, momentum=0.5),
        norm.moving_mean,
        changed(nn.LayerNorm((2,)), x, epsilon=3.0),
        changed(nn.Softmax(), x, axis=0),
        changed(nn.LeakyReLU(), x, alpha=0.5),
        changed(nn.Dropout(p=0.5).set_train(), x, p=0.0),
        changed(nn.Dense(2, 1, "ones", "ones", activation="tanh"), x, activation_flag=False),
        changed(nn.MSELoss(), (x, x * 3), reduce=False),
    )


def stepped(make, change):
    weight = ms.Parameter(t([1]), "weight")
    change(optimizer := make([weight]))
    for gradient in (1, -3):
        optimizer((t([gradient]),))
    return weight * 1


@case
def changed_optimizers():
    def momentum(weights):
        return nn.Momentum(weights, 0.1, 0.9, 0.1)

    return (
        stepped(nn.SGD, lambda o: ops.assign(o.momentum, t(0.5))),
        stepped(nn.Adam, lambda o: ops.assign(o.beta1, t(0.5))),
        stepped(nn.Adam, lambda o: setattr(o, "eps", t(0.5))),
        stepped(nn.Adadelta, lambda o: setattr(o, "rho", 0.5)),
        stepped(nn.RMSProp, lambda o: setattr(o, "momentum", 0.5)),
        stepped(momentum, lambda o: setattr(o, "weight_decay", t(0.5))),
        stepped(momentum, lambda o: setattr(o, "momentum", ms.Parameter(t(0.5), "other"))),
        stepped(momentum, lambda o: setattr(o, "moments", o.parameters.clone("other", "ones"))),
    )


@case
def hook_of_a_first_layer():
    layer, seen = nn.Dense(2, 1, "ones", "zeros"), []
    layer.register_backward_hook(lambda cell, inputs, outputs: seen.append((inputs, outputs)))
    ms.grad(layer, None, layer.trainable_params())(ramp(1, 2))
    return seen


@case
def repeated_draws():
    def draws(seed):
        ms.set_seed(seed)
        return [ops.randn(3, seed=2).tolist() for _ in range(2)]

    first, again, other = draws(1), draws(1), draws(2)
    orders = [ops.randperm(9, seed=2).tolist() for _ in range(2)]
    masks = [ops.bernoulli(ramp(40), seed=2).tolist() for _ in range(2)]
    return first[0] == first[1], first == again, first == other, orders[0] == orders[1], masks[0] == masks[1]


class Freeze(ms.Callback):
    def __init__(self, cell):
        self.cell = cell

    def on_train_begin(self, run_context):
        self.cell.set_train(False)


@case
def frozen_by_a_callback():
    net = nn.SequentialCell(nn.BatchNorm1d(2), nn.Dense(2, 2, "ones", "zeros"), nn.BatchNorm1d(2))
    rows = np.arange(8, dtype="float32").reshape(4, 2)
    data = import_module(f"{ms.__name__}.dataset").NumpySlicesDataset((rows, rows), ["x", "y"], shuffle=False)
    ms.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.0)).train(2, data.batch(2), Freeze(net[0]))
    return net[0].moving_mean, net[2].moving_mean


def described(value):
    """Each tensor as its dtype, shape and elements, and anything else as text, in a flat list."""
    if isinstance(value, tuple | list):
        return [each for item in value for each in described(item)]
    if not isinstance(value, Tensor):
        return [repr(value)]
    return [[str(value.dtype), list(value.shape), [float(f"{x:.10g}") for x in value.asnumpy().ravel().tolist()]]]


if __name__ == "__main__":
    lines = [f"{json.dumps(name)}: {json.dumps(described(function()))}" for name, function in CASES.items()]
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
