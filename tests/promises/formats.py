"""One file of each format that proa writes.

`python formats.py write FOLDER` writes them, which is for a release that changes a format: a folder that a release
wrote is never written again. `python formats.py read FOLDER` opens each, and compares it with NumPy's numbers.
"""

import os
import sys

import numpy as np

import proa
from proa import nn

WEIGHT = (np.arange(12, dtype="float32").reshape(4, 3) - 5) / 8
BIAS = np.array([0.5, -1, 2], "float32")
X = np.arange(8, dtype="float32").reshape(2, 4) / 4
Y = X @ WEIGHT + BIAS
ARRAYS = {
    "float32": WEIGHT,
    "float64": WEIGHT.astype("float64") / 3,
    "float16": WEIGHT.astype("float16"),
    "int64": np.array([-(2**62), 3]),
    "int8": np.array([[-128, 127]], "int8"),
    "bool": np.array([True, False]),
    "scalar": np.array(1.5, "float32"),
}


def _same(actual, expected):
    actual = actual.asnumpy() if hasattr(actual, "asnumpy") else np.asarray(actual)
    np.testing.assert_array_equal(actual, expected, strict=True)


def _linear(is_set):
    net = nn.Linear(4, 3)
    if is_set:
        net.set_state_dict({"weight": WEIGHT, "bias": BIAS})
    return net


def _model(is_set):
    net = _linear(is_set)
    model = proa.Model(net)
    model.prepare(proa.optimizer.Momentum(0.5, 0.5, net.parameters()), lambda y, label: (y * label).sum())
    return model


def _fit(model, epochs, **options):
    model.fit([(X, np.ones((2, 3), "float32"))], epochs=epochs, verbose=0, **options)


def _after(distance):
    """The weight, once momentum has moved it by `distance` times the gradient, which never changes."""
    return WEIGHT - distance * X.sum(0)[:, None]


def _program(fluid, is_set):
    main, startup = fluid.Program(), fluid.Program()
    with fluid.program_guard(main, startup):
        start = [fluid.initializer.NumpyArrayInitializer(each * is_set) for each in (WEIGHT, BIAS)]
        attrs = [fluid.ParamAttr(name, initializer) for name, initializer in zip("wb", start)]
        y = fluid.layers.fc(fluid.data("x", [None, 4], "float32"), 3, param_attr=attrs[0], bias_attr=attrs[1])
    executor = fluid.Executor(fluid.CPUPlace())
    executor.run(startup)
    return executor, main, y


def write():
    tensors = {name: proa.to_tensor(array) for name, array in ARRAYS.items()}
    proa.save(tensors, "state.pdparams")
    proa.save(tensors, "state.safetensors")
    proa.save({"parts": [tensors["float32"], {"epoch": 3}], "name": "模型"}, "nested.pdparams", protocol=2)
    proa.jit.save(_linear(True), "net", [proa.static.InputSpec([None, 4], "float32", "x")])
    model = _model(True)
    _fit(model, 1, checkpoint="fit.ckpt")
    model.save("model")

    from proa.compat import mindspore

    mindspore.save_checkpoint([{"name": name, "data": mindspore.Tensor(a)} for name, a in ARRAYS.items()], "state.ckpt")

    from proa.compat import fluid

    proa.enable_static()
    executor, main, y = _program(fluid, True)
    fluid.io.save_persistables(executor, "variables", main)
    fluid.io.save_persistables(executor, "combined", main, "all")
    fluid.io.save_inference_model("inference", ["x"], [y], executor, main)
    fluid.save(main, "program")


def read():
    for path in ("state.pdparams", "state.safetensors", "state.ckpt"):
        loaded = proa.load(path)
        assert loaded.keys() == ARRAYS.keys(), path
        for name, array in ARRAYS.items():
            _same(loaded[name], array)
    nested = proa.load("nested.pdparams")
    _same(nested["parts"][0], WEIGHT)
    assert (nested["parts"][1], nested["name"]) == ({"epoch": 3}, "模型")
    _same(proa.jit.load("net")(proa.to_tensor(X)), Y)
    _fit(resumed := _model(False), 2, checkpoint="fit.ckpt")
    _same(resumed.network.weight, _after(0.5 + 0.75))
    (model := _model(False)).load("model")
    _fit(model, 1)
    _same(model.network.weight, _after(0.5 + 0.75))

    from proa.compat import mindspore

    for name, parameter in mindspore.load_checkpoint("state.ckpt").items():
        _same(parameter, ARRAYS[name])

    from proa.compat import fluid

    proa.enable_static()
    for load in (
        lambda executor, main: fluid.io.load_persistables(executor, "variables", main),
        lambda executor, main: fluid.io.load_persistables(executor, "combined", main, "all"),
        lambda executor, main: fluid.load(main, "program", executor),
    ):
        executor, main, y = _program(fluid, False)
        load(executor, main)
        _same(executor.run(main, {"x": X}, [y])[0], Y)
    executor = _program(fluid, False)[0]
    main, feeds, fetches = fluid.io.load_inference_model("inference", executor)
    _same(executor.run(main, {feeds[0]: X}, fetches)[0], Y)


if __name__ == "__main__":
    os.makedirs(sys.argv[2], exist_ok=True)
    os.chdir(sys.argv[2])
    {"write": write, "read": read}[sys.argv[1]]()
