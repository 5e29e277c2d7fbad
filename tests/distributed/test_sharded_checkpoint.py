from pathlib import Path

import numpy as np
import pytest

import proa
import proa.distributed as dist

W = np.arange(24, dtype="float32").reshape(4, 6)


def test_paddles_own_checkpoint():
    state = {"net": {"w": proa.zeros([2, 3])}, "step": proa.zeros([1], "int64")}
    dist.load_state_dict(state, str(Path(__file__).with_name("samples") / "checkpoint"))
    assert (state["net"]["w"].tolist(), state["step"].item()) == ([[0, 1, 2], [3, 4, 5]], 7)


def test_the_latest_loads_and_an_error_changes_nothing(tmp_path):
    for scale in 1, 2:
        dist.save_state_dict({"a": proa.to_tensor(W * scale), "b": proa.ones([2])}, str(tmp_path))
    a = proa.zeros([4, 6])
    with pytest.raises(ValueError, match=r"b is \[2\]"):
        dist.load_state_dict({"a": a, "b": proa.ones([3])}, str(tmp_path))
    assert not a.any()
    dist.load_state_dict({"a": a}, str(tmp_path))
    np.testing.assert_array_equal(a, W * 2)


@pytest.mark.parametrize(
    ("statement", "wanted"),
    [
        ("l.$LAYER_ID.w^T -> t.$LAYER_ID", {"t.0": W.T, "t.1": -W.T}),
        ("l.0.w, l.1.w -> both, axis=1", {"both": np.c_[W, -W]}),
        ("l.0.w -> top, bottom, axis=0", {"top": W[:2], "bottom": W[2:]}),
        ("l.0.w -> q, k, v, fused_qkv, num_heads=2, num_key_value_groups=2", {"q": W[:, ::3], "v": W[:, 2::3]}),
    ],
)
def test_statements_rearrange_what_is_loaded(tmp_path, statement, wanted):
    dist.save_state_dict({"l.0.w": proa.to_tensor(W), "l.1.w": proa.to_tensor(-W)}, str(tmp_path))
    state = {name: proa.zeros(array.shape) for name, array in wanted.items()}
    dist.load_state_dict(state, str(tmp_path), aoa_config={"aoa_statements": [statement]})
    for name, array in wanted.items():
        np.testing.assert_array_equal(state[name], array)


def test_an_unknown_statement_is_named(tmp_path):
    dist.save_state_dict({"a": proa.ones([1])}, str(tmp_path))
    with pytest.raises(NotImplementedError, match="twisted"):
        dist.load_state_dict({}, str(tmp_path), aoa_config={"aoa_statements": ["a -> b, twisted=1"]})


def test_streams_put_the_result_first():
    found = []
    dist.stream.all_gather(found, proa.to_tensor([3]), use_calc_stream=True)
    assert [x.tolist() for x in found] == [[3]]
