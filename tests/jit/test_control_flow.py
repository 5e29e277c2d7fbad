"""Python's control flow is exported: each kind of file gives what the function gives when it just runs."""

import copy
import json

import numpy as np
import pytest

import proa
from proa import jit, nn
from proa.static import InputSpec


def branch(x):
    if x.sum() > 0:
        y = x * 2
    elif x.shape[0] > 2 and not x.max() > 1:
        y = x - 1
    else:
        y = -x
    return y


def early_return(x):
    if x.mean() < 0:
        return x.abs()
    x = x + 1
    return x if x.shape[0] == 1 else x * 3


def loop_on_a_value(x):
    turns = 0
    while x.abs().sum() < 50:
        x, turns = x * 2, turns + 1
    return x + turns


def break_and_continue(x):
    total = proa.zeros([3])
    for i in range(x.shape[0]):
        if x[i, 0] < -1:
            continue
        if i > 3:
            break
        total = total + x[i]
    return total


def list_that_grows(x):
    rows = []
    for i in range(x.shape[0]):
        rows.append(x[i] * i)
    return proa.stack(rows)


def nested_loops(x):
    total = proa.zeros([])
    for i in range(x.shape[0]):
        for j in range(i):
            total = total + (x[i] * x[j]).sum()
    return total


def through_a_callee(x):
    return branch(x) + loop_on_a_value(x).sum()


def return_from_a_loop(x):
    for i in range(x.shape[0]):
        if x[i, 0] > 0.5:
            return x[i]
    return x[0] * 0


class Doubled(proa.autograd.PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 5


def py_layer(x):
    return Doubled.apply(x) + 1


def gradient(x):
    x.stop_gradient = False
    return proa.grad((x * x * x).sum(), x)[0]


FUNCTIONS = [
    branch, early_return, loop_on_a_value, break_and_continue, list_that_grows, nested_loops, through_a_callee,
    return_from_a_loop, py_layer, gradient,
]  # fmt: skip
SPEC = [InputSpec([None, 3], name="x")]


def as_calls(function, prefix):
    jit.save(function, prefix, SPEC)
    return lambda x: jit.load(prefix)(proa.to_tensor(x)).numpy()


def as_operators(function, prefix):
    """What Paddle reads of the file."""
    run, path = as_calls(function, prefix), prefix.with_suffix(".json")
    document = json.loads(path.read_text())
    del document["proa"]
    path.write_text(json.dumps(document))
    return run


def as_onnx(function, prefix):
    onnxruntime = pytest.importorskip("onnxruntime")
    proa.onnx.export(function, prefix, SPEC)
    session = onnxruntime.InferenceSession(prefix.with_suffix(".onnx"))
    return lambda x: session.run(None, {"x": x})[0]


@pytest.mark.parametrize("exported", [as_calls, as_operators, as_onnx])
@pytest.mark.parametrize("function", FUNCTIONS)
def test_it_takes_the_path_that_python_takes(function, exported, tmp_path):
    run, rng = exported(function, tmp_path / "net"), np.random.default_rng(0)
    for rows, shift in (1, 1), (1, -1), (3, -2), (6, 0), (6, 1), (2, -2):
        x = rng.normal(shift, size=(rows, 3)).astype("float32")
        np.testing.assert_allclose(run(x), function(proa.to_tensor(x)).numpy(), rtol=1e-5, atol=1e-5, strict=True)


def test_an_assertion_is_checked_by_the_loaded_model(tmp_path):
    def function(x):
        assert x.min() > 0, "not positive"
        return x.log()

    run = as_calls(function, tmp_path / "net")
    assert not run(np.ones((2, 3), "float32")).any()
    with pytest.raises((AssertionError, ValueError), match=r"assertion.*test_control_flow.py:\d+"):
        run(np.zeros((2, 3), "float32"))


def test_a_py_layer_keeps_its_own_gradient(tmp_path):
    jit.save(py_layer, tmp_path / "net", SPEC)
    x = proa.to_tensor([[1.0, 2.0, 3.0]], stop_gradient=False)
    jit.load(tmp_path / "net").train()(x).sum().backward()
    assert x.grad.tolist() == [[5, 5, 5]]


def test_a_static_function_shows_its_program_and_is_copied():
    net = jit.to_static(nn.Linear(3, 2), input_spec=SPEC)
    assert [list(each.shape) for each in net.forward.outputs] == [[-1, 2]]
    assert net.forward.main_program is net.forward.concrete_program.main_program
    twin, x = copy.deepcopy(net), proa.ones([1, 3])
    twin.weight.set_value(proa.zeros([3, 2]))
    assert not twin(x).numpy().any() and net(x).numpy().any()


def test_a_size_that_the_export_could_not_vary_is_not_fixed(tmp_path):
    def heads(x, y):
        merged = x.reshape([y.shape[0], 256, y.shape[1], 1])
        return proa.ones([merged.shape[0], merged.shape[2]])

    jit.save(jit.to_static(heads, [InputSpec([None, 8, None, None]), InputSpec([None, None])]), tmp_path / "m")
    assert jit.load(tmp_path / "m")(proa.ones([2, 8, 32, 5]), proa.ones([2, 5])).shape == [2, 5]


class Twice(nn.Linear):
    def forward(self, x):
        return super(Twice, self).forward(x) * 2 if x.sum() > 0 else x  # noqa: UP008


def test_super_may_name_its_class(tmp_path):
    layer, x = Twice(2, 2), proa.ones([1, 2])
    jit.save(layer, tmp_path / "m", [InputSpec([None, 2])])
    np.testing.assert_array_equal(jit.load(tmp_path / "m")(x).numpy(), layer(x).numpy())
