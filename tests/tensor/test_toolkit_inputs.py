"""Dtypes and calls that the language toolkits bring."""

import ml_dtypes
import numpy as np
import pytest

import proa


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_8_bit_floats_are_stored_moved_and_converted(name, tmp_path):
    numbers = np.random.default_rng(0).standard_normal((4, 6)).astype("float32") * 20
    wanted = numbers.astype(getattr(ml_dtypes, name)).astype("float32")
    x = proa.to_tensor(numbers).astype(name)
    proa.save({"x": x}, path := str(tmp_path / "a.safetensors"))
    x = proa.load(path)["x"]
    assert (x.dtype, x.element_size()) == (getattr(proa, name), 1)
    np.testing.assert_array_equal(proa.concat([x, x[:1]]).T.astype("float32"), np.r_[wanted, wanted[:1]].T)
    with pytest.raises(TypeError, match="8-bit floats"):
        x + x


def test_top_p_sampling_draws_from_the_nucleus():
    proa.seed(0)
    chances = proa.to_tensor([[0.1, 0.5, 0.1, 0.3]]).tile([4000, 1])
    found, ids = proa.tensor.top_p_sampling(chances, proa.full([4000], 0.7))
    np.testing.assert_allclose(np.bincount(ids.numpy().ravel()) / 4000, [0, 5 / 8, 0, 3 / 8], atol=0.03)
    np.testing.assert_array_equal(found, chances[0].numpy()[ids.numpy()])


def test_a_mask_of_integers_is_resized_exactly():
    mask = np.arange(4, dtype="int64").reshape(1, 1, 2, 2) + 2**40
    found = proa.nn.functional.interpolate(proa.to_tensor(mask), [4, 4], mode="nearest")
    np.testing.assert_array_equal(found.numpy(False), mask.repeat(2, 2).repeat(2, 3))


def test_the_paddle_support_of_safetensors(project):
    source = """
import paddle, safetensors, safetensors.paddle
x = paddle.arange(6, dtype="float32").reshape([2, 3])
safetensors.paddle.save_file({"w": x}, "a.safetensors")
with safetensors.safe_open("a.safetensors", framework="paddle") as file:
    print(file.get_tensor("w").tolist(), safetensors.paddle.load_file("a.safetensors")["w"].shape == [2, 3])
"""
    project.write("a.py", source)
    assert project.run(project.proa, "run", "a.py").stdout == "[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]] True\n"
