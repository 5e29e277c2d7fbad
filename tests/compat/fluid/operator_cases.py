"""Operators, broadcasts, ties and kinks. Run with real Paddle 1.8.5, this records them in `operator_cases.json`.

A case is an expression and its inputs. What 1.8.5 refuses is left out of the record, and so are the faults that
docs/fluid.md lists.
"""

import itertools
import json
import os

import numpy as np

OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">="]
LEFT, RIGHT = np.array([-7.5, -4, -1, 2.5, 3, 7]), np.array([2, -3, -1.5, 2, 3, -2])
BOTH, CASES = ("static", "dygraph"), {}


def add(expression, varying="", grads="", modes=BOTH, **inputs):
    """The inputs in `varying` are declared with a first size of -1, and those in `grads` get a gradient."""
    described = " ".join(
        f"{name}:{array.dtype}{[-1 if name in varying and not axis else n for axis, n in enumerate(array.shape)]}"
        for name, array in inputs.items()
    )
    for mode in modes:
        CASES[f"{mode} {expression} of {described}"] = mode, expression, inputs, varying, grads


def floats(*values):
    return np.array(values, "float32")


def counting(*shape):
    return (np.arange(np.prod(shape)) * 3 % 7 + 1).reshape(shape).astype("float32")


def _overloads():
    pairs = "float32 float32,int64 int64,int32 int64,int64 float32,float32 int64,float32 float64,float64 float32"
    for sign in OPERATORS:
        left, right = (abs(LEFT), abs(RIGHT)) if sign == "**" else (LEFT, RIGHT)
        for first, second in map(str.split, pairs.split(",")):
            add(f"x {sign} y", x=left.astype(first), y=right.astype(second))
        add(f"x {sign} y", x=left.astype("float32"), y=np.ones(6, bool))
        for dtype, number in itertools.product(("float32", "int64"), ("3", "(-2)", "2.0", "2.5", "np.float32(2.5)")):
            if sign != "**" or number != "(-2)":
                add(f"x {sign} {number}", modes=BOTH[: 1 if "np" in number else 2], x=left.astype(dtype))
                if "np" not in number:
                    add(f"{number} {sign} x", x=right.astype(dtype))
    for dtype in "float32", "int64":
        add("-x", x=LEFT.astype(dtype))
    for dtype in "int32", "int64", "bool", "float64":
        add(f"x.astype('{dtype}')", x=floats(-1.5, -0.5, 0, 0.5, 2.5))
    add("x == y", x=np.array([True, False, True]), y=floats(2, 0, 0))
    add("x == y", x=floats(0, 1e-9, 1e-7, 1), y=floats(1e-9, 0, 0, 1))
    add("x != y", x=floats(0, 1e-9, 1e-7, 1), y=floats(1e-9, 0, 0, 1))
    add("L.equal(x, y)", x=floats(0, 1e-9, 1e-7, 1), y=floats(1e-9, 0, 0, 1))
    for value in -1, 0, 2:
        add(f"L.ones([1], 'int64') * (1 if x + {value} else 0)", x=floats(0))


def _broadcasts():
    shapes = [
        ((2, 2), (2,)), ((2,), (2, 2)), ((2, 2, 2), (2, 2)), ((2, 2, 2), (2, 1)), ((2, 1), (2,)), ((2,), (2, 1)),
        ((2, 3, 1, 1), (2, 3)), ((2, 3), (2,)), ((2, 3), (3,)), ((2, 2), (2, 2, 1)), ((2, 1), (1, 2)), ((1,), (2, 2)),
    ]  # fmt: skip
    for first, second in shapes:
        inputs = {"x": counting(*first), "y": counting(*second) + 1}
        keeps_shape = 1 not in first  # 1.8.5 gives a comparison the shape of x, whatever that of y
        for sign, varying in itertools.product("-<" if keeps_shape else "-", ("", "x", "y", "xy")):
            add(f"x {sign} y", varying, "xy" * (sign == "-"), ["static"] + ["dygraph"] * (not varying), **inputs)
        for axis in -1, 0, 1:
            add(f"L.elementwise_sub(x, y, {axis})", grads="xy", **inputs)
        if keeps_shape:
            add("L.less_than(x, y)", "xy", **inputs)
    for sign in OPERATORS:
        dtype = "int64" if sign == "//" else "float32"
        add(f"x {sign} y", "xy", modes=["static"], x=counting(2, 2).astype(dtype), y=np.array([4, 3], dtype))
    add("2 / x", "x", x=counting(2, 2))
    for name, dtype in itertools.product(
        ["add", "sub", "mul", "div", "floordiv", "mod", "max", "min"], ("float32", "int64")
    ):
        add(f"L.elementwise_{name}(x, y)", x=LEFT.astype(dtype), y=RIGHT.astype(dtype))
        add(f"L.elementwise_{name}(x, y, 0)", x=counting(2, 2).astype(dtype), y=np.array([4, 3], dtype))


def _indices():
    indices = "0;-1;1:;:-1;1:9;-9:2;::2;::-1;2:0:-1;0, 1;:, 1;:, -1;..., 0;0, ...;0, 1, 1;:, 1:2, 0;:, ::-1"
    for index in (indices + ";i;i, 0;:, i;i:;:i;i:i + 1;-i").split(";"):
        add(f"x[{index}]", "x", "x", x=counting(3, 3, 2), i=np.array([1], "int32"))
    for index in "0", "-1", "1:2":
        add(f"x[{index}]", grads="x", x=counting(3))


def _ties():
    ties = floats([2, 2, 1, 2], [0, -1, -1, 0], [2, 2, 2, 2])
    calls = [f"reduce_{kind}(x{dim})" for kind in ("max", "min") for dim in ("", ", 0", ", 1, True")]
    calls += [f"topk(x, {k})[{part}]" for k, part in ((1, 0), (1, 1), (3, 0))]
    calls += [f"argsort(x, {axis}, {down})[1]" for axis in (0, -1) for down in (False, True)]
    calls += ["argmax(x)", "argmax(x, 1)", "argmin(x)", "argmin(x, 1)", "reduce_prod(x + 2, 1)", "logsumexp(x, 1)"]
    calls += [f"elementwise_{kind}(x, x[0] * 1)" for kind in ("max", "min")]
    for call in calls:
        add(f"L.{call}", grads="x", x=ties)
    add("L.reduce_max(x, [0, 2])", grads="x", x=ties.reshape(3, 2, 2))
    add("L.reduce_max(x, 1)", grads="x", x=floats([-np.inf, 1, 1], [2, -np.inf, 0]))
    for kind, y in itertools.product(("max", "min"), (ties[::-1].copy(), ties[0], floats(2))):
        add(f"L.elementwise_{kind}(x, y)", grads="xy", x=ties, y=y)
        add(f"L.elementwise_{kind}(y, x)", grads="xy", x=ties, y=y)
    for k in 1, 2:
        add(f"L.accuracy(x, y, {k})", x=ties, y=np.array([[1], [0], [3]]))
    image = np.stack([np.ones((4, 4)), counting(4, 4) // 4])[None].astype("float32")
    calls = """pool2d(x, 2, 'max', 2);pool2d(x, 3, 'max', 1, 1);pool2d(x, 3, 'max', 2, ceil_mode=True)
    pool2d(x, global_pooling=True);pool2d(x, 2, 'max', 2, data_format='NHWC');adaptive_pool2d(x, 3)
    adaptive_pool2d(x, 2, require_index=True)[0];adaptive_pool2d(x, 2, require_index=True)[1];maxout(x, 2)
    pool3d(L.unsqueeze(x, [0]), 2, 'max', 2);adaptive_pool3d(L.unsqueeze(x, [0]), 2)
    resize_nearest(x, [3, 3]);resize_nearest(x, [7, 7]);resize_nearest(x, [3, 3], align_corners=False)"""
    for call in _listed(calls):
        add(f"L.{call}", grads="x", x=image)
    rows = "L.lod_reset(x, target_lod=[0, 2, 3])"
    add(f"L.sequence_pool({rows}, 'max')", grads="x", modes=["static"], x=floats([1, 2], [1, 2], [0, 0]))
    boxes = "L.lod_reset(y, target_lod=[0, 1])"
    add(f"L.roi_pool(x, {boxes}, 2, 2)", grads="x", modes=["static"], x=image, y=floats([0, 0, 2.5, 2.5]))


def _listed(text):
    return [call.strip() for call in text.replace("\n", ";").split(";")]


def _kinks():
    calls = """abs(x);relu(x);leaky_relu(x, 0.25);relu6(x);relu6(x, 3.0);brelu(x, -1.0, 3.0)
    elu(x, 0.5);selu(x);hard_sigmoid(x);hard_sigmoid(x, 0.5, 0.5);hard_swish(x);softshrink(x);hard_shrink(x)
    thresholded_relu(x);softsign(x);softplus(x);logsigmoid(x);tanh_shrink(x);gelu(x);swish(x);sign(x);round(x + 0.25)
    floor(x);ceil(x);clip(x, -1.0, 3.0);clip(x, 0.0, 0.0);clamp(x, -1.0, 3.0);square(x);pow(x, 2.0);pow(x, 1.0)
    sqrt(L.abs(x));pow(L.abs(x), 0.5);elementwise_pow(x, L.ones([1], 'float32') * 2)
    prelu(L.reshape(x, [1, 11, 1, 1]), 'all');mish(x, 3.0)"""
    points = floats(-3, -2.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5, 3, 6)
    for call in _listed(calls):
        add(f"L.{call}", grads="x", x=points)
    add("x ** 2", grads="x", x=points)
    add("x ** y", grads="xy", x=floats(1, 2), y=floats(0, 0))
    calls = """huber_loss(x, y, 1.0);smooth_l1(x, y);smooth_l1(x, y, sigma=2.0);sigmoid_cross_entropy_with_logits(x, y)
    margin_rank_loss(y * 2 - 1, x, y, 1.0);rank_loss(y, x, y * 0);kldiv_loss(x, y, 'none');square_error_cost(x, y)
    log_loss(L.abs(x) / 2, y);teacher_student_sigmoid_loss(x, y);teacher_student_sigmoid_loss(x, y - 1, 1.0, -1.0)
    dist(x, y, 1);dist(x, y, float('inf'));l2_normalize(x, 1);cos_sim(x + 3, y + 1)
    sigmoid_focal_loss(x, L.cast(y, 'int32'), L.ones([1], 'int32'))"""
    x, y = floats(0, 0, 1, 1, -1, 0.25, 2)[:, None], floats(0, 1, 0, 1, 0, 0, 1)[:, None]
    for call in _listed(calls):
        add(f"L.{call}", grads="x", x=x, y=y)
    add("fluid.dygraph.L1Loss()(x, y)", grads="x", x=x, y=y)
    add("fluid.dygraph.BCELoss(reduction='none')(L.abs(x) / 2, y)", grads="x", x=x, y=y)
    add("L.l2_normalize(x, 1)", grads="x", x=floats([0, 0], [1e-7, 0], [3, 4]))
    add("L.cross_entropy(x, y)", x=floats([0, 1], [0, 1]), y=np.array([[0], [1]]))
    add("L.cross_entropy(L.softmax(x), y)", grads="x", x=floats([0, 200], [1, 1]), y=np.array([[0], [1]]))
    add("L.leaky_relu(x, 2.0)", x=floats(-1, 0, 1))
    add("L.assign(x * 2, L.zeros([2], 'float32')) + x", grads="x", modes=["static"], x=floats(1, 2))
    add("L.log_softmax(x)", grads="x", x=floats([0, 200], [1, 1]))
    add("L.cross_entropy(x, y, True)", grads="x", x=floats([0, 1], [0.5, 0.5]), y=floats([0, 1], [0, 1]))
    add("L.softmax_with_cross_entropy(x, y)", grads="x", x=floats([0, 50], [1, 1]), y=np.array([[0], [1]]))
    add("L.softmax_with_cross_entropy(x, y, True)", grads="x", x=floats([0, -np.inf], [1, 1]), y=floats([1, 0], [0, 1]))
    add("L.log(L.softmax(x))", x=floats([0, 200], [1, 1]))
    add("L.reduce_mean(x, 1)", x=np.array([[1, 2], [-1, -2]]))
    add("L.reduce_sum(x, 1)", x=np.array([[1, 2], [-1, -2]], "int32"))
    add("L.scale(x, 1.5, 0.5)", x=np.array([-3, 3]))


for _fill in _overloads, _broadcasts, _indices, _ties, _kinks:
    _fill()


def _evaluated(fluid, expression, variables, grads):
    """The result, and a loss that weighs each of its elements differently."""
    for name in grads:
        variables[name].stop_gradient = False
    layers = fluid.layers
    result = eval(expression, dict(variables, L=layers, fluid=fluid, np=np))
    if not grads or result.stop_gradient or result.dtype != variables[grads[0]].dtype:
        return result, None
    flat = layers.reshape(result, [-1])
    weights = layers.cumsum(layers.ones_like(flat))
    weights.stop_gradient = True
    return result, layers.reduce_sum(layers.elementwise_mul(flat, weights))


def outcome(fluid, mode, expression, inputs, varying, grads):
    """The result as an array, and then the gradients."""
    if mode == "dygraph":
        with fluid.dygraph.guard():
            variables = {name: fluid.dygraph.to_variable(array.copy()) for name, array in inputs.items()}
            result, loss = _evaluated(fluid, expression, variables, grads)
            if loss is None:
                return [result.numpy()]
            loss.backward()
            return [result.numpy()] + [variables[name].gradient() for name in grads]
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup), fluid.scope_guard(fluid.Scope()):
        variables = {
            name: fluid.data(name, [-1 if name in varying else len(array), *array.shape[1:]], str(array.dtype))
            for name, array in inputs.items()
        }
        result, loss = _evaluated(fluid, expression, variables, grads)
        fetches = [result] + ([] if loss is None else fluid.gradients(loss, [variables[name] for name in grads]))
        executor = fluid.Executor(fluid.CPUPlace())
        executor.run(startup)
        found = executor.run(main, inputs, [each for each in fetches if each is not None], return_numpy=False)
        return [np.array(each) for each in found]


if __name__ == "__main__":
    from paddle import fluid

    lines = []
    for name, case in sorted(CASES.items(), key=lambda item: item[1][0] != "static"):  # An error leaves dygraph on.
        try:
            arrays = outcome(fluid, *case)
        except Exception:
            continue
        rounded = [np.vectorize(lambda n: float(f"{n:.6g}"))(each).tolist() for each in arrays if each is not None]
        lines.append(f'"{name}": {json.dumps([str(arrays[0].dtype), *rounded], separators=(",", ":"))}')
    with open(os.path.splitext(__file__)[0] + ".json", "w") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
