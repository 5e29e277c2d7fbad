import pytest

import proa
from proa.amp import debugging


def test_check_numerics():
    counts, values = debugging.check_numerics(proa.to_tensor([0.0, 5.0, -2.0]), "op", "x")
    assert (counts.tolist(), values.tolist()) == ([0, 0, 1], [5, -2, 1])
    with pytest.raises(ArithmeticError, match="op: x has 0 NaN and 1 infinite"):
        debugging.check_numerics(proa.to_tensor([float("inf")]), "op", "x")


def test_the_checker_holds_for_its_steps():
    config, x = debugging.TensorCheckerConfig(True, debug_step=[2, 3]), proa.to_tensor([-1.0])
    try:
        debugging.enable_tensor_checker(config)
        assert x.sqrt().isnan()
        debugging.enable_tensor_checker(config)
        with pytest.raises(ArithmeticError, match="sqrt"):
            x.sqrt().numpy()
    finally:
        debugging.disable_tensor_checker()


def test_ops_are_counted_by_dtype(capsys):
    x = proa.ones([2])
    half = x.astype("float16")
    with debugging.collect_operator_stats():
        x.exp(), x.exp(), half.exp()
    assert "exp 1 0 2 0" in " ".join(capsys.readouterr().out.split())
