import math
import subprocess
import sys

import numpy as np
import pytest
from support import output_of, start_python

import proa
import proa.nn.functional as F
from proa import amp, nn
from proa._engine.core import numerics

FLAG = "FLAGS_check_nan_inf"


@pytest.fixture(autouse=True)
def _checking():
    proa.set_flags({FLAG: True})
    yield
    proa.set_flags({FLAG: False})
    numerics.local.expects_overflow = False


class Root(nn.Layer):
    def forward(self, x):
        return proa.sqrt(x)


LINE = Root.forward.__code__.co_firstlineno + 1
PLACE = rf"\n  in layer root_\d+ \(Sequential.1, a Root\)\n  at .*test_numerics.py:{LINE}: return proa.sqrt\(x\)"


def rooted(value):
    return nn.Sequential(nn.Identity(), Root())(proa.to_tensor([value, 1.0], stop_gradient=False))


def test_forward_names_the_op_the_layer_and_the_line():
    with pytest.raises(FloatingPointError, match=rf"^sqrt made NaN from finite inputs, in 1 of the 2 .*{PLACE}"):
        rooted(-1.0)


@pytest.mark.parametrize("scaled", [False, True])
def test_backward_names_the_forward_line(scaled):
    loss = amp.GradScaler(scaled).scale(rooted(0.0).sum())
    with pytest.raises(FloatingPointError, match=rf"^The gradient of sqrt made infinity .*{PLACE}"):
        loss.backward()


def test_an_update_names_the_parameter_and_leaves_it_whole():
    layer = nn.Linear(1, 1, bias_attr=proa.ParamAttr("shift"))
    (layer.weight.sum() + layer.bias.sum() * 1e30).backward()
    with pytest.raises(FloatingPointError, match=r"(?s)^optimizer step made infinity.*\.step\(\).*the parameter shift"):
        proa.optimizer.SGD(1e30, layer.parameters()).step()
    assert layer.bias.item() == 0


def test_overflow_in_16_bits_and_a_row_that_is_all_masked():
    with pytest.raises(FloatingPointError, match=r"^linear made infinity"), amp.auto_cast():
        F.linear(proa.full([1, 1], 300.0), proa.full([1, 1], 300.0))
    with pytest.raises(FloatingPointError, match=r"^softmax made NaN from infinite inputs"):
        F.softmax(proa.full([2], -math.inf))


def test_masks_and_unused_gradients_pass():
    x = proa.to_tensor(np.random.randn(1, 3, 3).astype("float32"), stop_gradient=False)
    mask = proa.full([3, 3], -math.inf).triu(1)
    terms = [
        F.softmax(x + mask),
        F.softmax(x.masked_fill(mask < 0, -math.inf) * 0.5),
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
        (-x.abs()) ** 5,
    ]
    (sum(terms) * x).sum().backward()
    assert np.isfinite(x.grad.numpy()).all()


def test_overflow_under_a_scaler_passes_and_the_bits_are_the_same():
    def trained():
        proa.seed(0)
        model, scaler = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)), amp.GradScaler(True, 2.0**18)
        optimizer = proa.optimizer.Adam(parameters=model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1.0))
        for _ in range(8):
            with amp.auto_cast():
                loss = model(model(proa.randn([4, 4]))).square().mean()
            scaler.scale(loss).backward()
            scaler.minimize(optimizer, loss)
            optimizer.clear_grad()
        assert 2**10 < scaler.state_dict()["scale"] < 2**18
        return model[0].weight.numpy()

    checked = trained()
    proa.set_flags({FLAG: False})
    np.testing.assert_array_equal(checked, trained())


def test_flags():
    assert proa.get_flags(FLAG) == {FLAG: True}
    proa.set_flags({FLAG: 0, "FLAGS_cudnn_deterministic": True})
    assert proa.get_flags([FLAG, "FLAGS_cudnn_deterministic"]) == {FLAG: False, "FLAGS_cudnn_deterministic": True}
    assert math.isnan(rooted(-1.0)[0].item())
    for flags in ({"FLAGS_nothing": 1}, {FLAG: "perhaps"}, {f"{FLAG}_level": 3}):
        with pytest.raises((ValueError, NotImplementedError), match=next(iter(flags))):
            proa.set_flags(flags)


def test_the_environment_and_the_command(tmp_path):
    assert "True" in output_of(start_python(f"import proa; print(proa.get_flags('{FLAG}'))", **{FLAG: "1"}))
    script = tmp_path / "train.py"
    script.write_text("import paddle\npaddle.zeros([1]).log()\n")
    command = [sys.executable, "-m", "proa", "run", "--check-numerics", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "log made infinity" in done.stderr and f"{script}:2" in done.stderr
