import numpy as np
import pytest
import recorded
from nn import quant_cases

import proa as paddle
from proa.nn import quant

RECORDED = recorded.read(quant_cases.__file__)


@pytest.mark.parametrize("name", quant_cases.CASES)
def test_the_bytes_are_paddles(name):
    recorded.check(quant_cases.CASES[name](), RECORDED[name])


@pytest.mark.parametrize("rows", [1, 3, 20])
@pytest.mark.parametrize(("bits", "group"), [(8, -1), (8, 64), (4, -1), (4, 128)])
def test_the_product_is_that_of_the_rounded_weights(bits, group, rows):
    w, x, bias = (np.random.randn(*shape).astype("float32") for shape in ((256, 12), (1, rows, 256), (12,)))
    parts = w.reshape(-1, 256 if group < 0 else group, 12)
    step = abs(parts).max(1, keepdims=True) / (2 ** (bits - 1) - 1)
    rounded = (np.round(parts / step) * step).reshape(w.shape)
    codes, scale = quant.weight_quantize(paddle.to_tensor(w), f"weight_only_int{bits}", group_size=group)
    found = quant.weight_dequantize(codes, scale, f"weight_only_int{bits}", "float32", group)
    np.testing.assert_allclose(found.numpy(), rounded, atol=1e-6)
    given = paddle.to_tensor(x, stop_gradient=False)
    y = quant.weight_only_linear(given, codes, paddle.to_tensor(bias), scale, f"int{bits}", group_size=group)
    y.sum().backward()
    np.testing.assert_allclose(y.numpy(), x @ rounded + bias, atol=1e-4)
    np.testing.assert_allclose(given.grad.numpy(), np.broadcast_to(rounded.sum(1), x.shape), atol=1e-4)


def test_what_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="multiple of 64"):
        quant.weight_quantize(paddle.ones([48, 16]))
    codes, scale = quant.weight_quantize(paddle.ones([64, 16]))
    with pytest.raises(ValueError, match="does not fit 4-bit"):
        quant.weight_only_linear(paddle.ones([1, 64]), codes, None, scale, "int4")
    with pytest.raises(NotImplementedError, match="arch=70"):
        quant.weight_only_linear(paddle.ones([1, 64]), codes, None, scale, arch=70)
