"""Files that Paddle wrote, and files as Paddle reads them: with plain pickle."""

import io
import pickle

import numpy as np
import pytest
import safetensors.numpy
from lib.files.write_samples import SAMPLES, Net

import proa
from proa import nn
from proa._lib.files import api, pickles
from proa.optimizer import lr

NAMES = "StructuredToParameterName@@"


def flat(nest, prefix=""):
    if not isinstance(nest, dict):
        return {prefix[:-1]: nest.numpy() if isinstance(nest, proa.Tensor) else np.asarray(nest)}
    return {name: leaf for key, part in nest.items() for name, leaf in flat(part, f"{prefix}{key}/").items()}


def assert_holds(loaded, sample):
    expected = {key: array for key, array in np.load(SAMPLES / f"{sample}.npz").items() if "check/" not in key}
    found = flat(loaded)
    assert set(found) >= set(expected)
    assert all(key.startswith(("LR_Scheduler", "epoch")) for key in set(found) - set(expected))
    for key, array in expected.items():
        np.testing.assert_array_equal(found[key], array, strict=True)


@pytest.mark.parametrize("return_numpy", [False, True])
@pytest.mark.parametrize("sample", sorted(path.stem for path in SAMPLES.glob("paddle*.npz")))
def test_samples(sample, return_numpy):
    loaded = proa.load(SAMPLES / sample, return_numpy=return_numpy)
    assert_holds(loaded, sample)
    assert type(next(iter(loaded.get("model", loaded).values()))) is (np.ndarray if return_numpy else proa.Tensor)


@pytest.mark.parametrize("sample", ["paddle331_half.pdparams", "proa1_half.pdparams", "proa1_half.safetensors"])
def test_half_precision_and_the_first_version_of_each_format(sample):
    contents = api.read(SAMPLES / sample, return_numpy=False)
    assert contents.is_verified == sample.startswith("proa")
    assert [contents.value[f"{name}.weight"].dtype.name for name in "abc"] == ["float16", "bfloat16", "float32"]
    assert_holds(contents.value, "paddle331_half.pdparams")
    wide = np.load(SAMPLES / "paddle331_half.pdparams.npz")["check/float32/b.weight"]
    np.testing.assert_array_equal(contents.value["b.weight"].astype("float32").numpy(), wide)


@pytest.mark.parametrize("stem", ["paddle331_adam", "paddle262_adam"])
def test_training_goes_on_as_in_paddle(stem):
    check, net = np.load(SAMPLES / f"{stem}.pdparams.npz"), Net()
    optimizer = proa.optimizer.Adam(lr.StepDecay(0.01, 2, 0.5), parameters=net.parameters())
    assert net.set_state_dict(proa.load(SAMPLES / f"{stem}.pdparams")) == ([], [])
    optimizer.set_state_dict(proa.load(SAMPLES / f"{stem}.pdopt"))
    x, label = proa.to_tensor(check["check/x"]), proa.to_tensor(check["check/label"])
    net.eval()
    np.testing.assert_allclose(net(x).numpy(), check["check/eval_logits"], rtol=1e-5, atol=1e-6)
    net.train()
    nn.functional.cross_entropy(net(x), label).backward()
    optimizer.step()
    for key, tensor in net.state_dict().items():
        np.testing.assert_allclose(tensor.numpy(), check[f"check/step4/{key}"], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("protocol", [2, 3, 4])
def test_plain_pickle_sees_paddles_layout(tmp_path, protocol):
    state = nn.Conv2D(3, 700, 3).state_dict()  # Its weight is not row-major in memory, and fills a pickle frame.
    proa.save(state, tmp_path / "flat", protocol)
    proa.save({"model": state, "epoch": 3}, tmp_path / "nested", protocol)
    assert (tmp_path / "flat").read_bytes()[:2] == bytes([128, protocol])
    plain, nested = (pickle.loads((tmp_path / name).read_bytes()) for name in ("flat", "nested"))
    assert plain.pop(NAMES) == {key: tensor.name for key, tensor in state.items()}
    for key, tensor in state.items():
        np.testing.assert_array_equal(plain[key], tensor.numpy(), strict=True)
        assert nested["model"][key][0] == tensor.name
        np.testing.assert_array_equal(nested["model"][key][1], tensor.numpy(), strict=True)
    assert NAMES in proa.load(tmp_path / "flat", keep_name_table=True)
    assert proa.load(tmp_path / "flat")["bias"].name == state["bias"].name


def test_the_layout_of_large_arrays(tmp_path, monkeypatch):
    monkeypatch.setattr(pickles, "_SLICE_BYTES", 19)
    array = np.arange(10, dtype="float32").reshape(2, 5)
    proa.save({"w": proa.to_tensor(array), "b": proa.ones([2])}, tmp_path / "big", protocol=2)
    plain = pickle.loads((tmp_path / "big").read_bytes())
    assert plain["UnpackBigParamInfor@@"] == {"w": {"OriginShape": (2, 5), "slices": ["w@@.0", "w@@.1", "w@@.2"]}}
    assert plain["w@@.2"].tolist() == [8, 9]
    loaded = proa.load(io.BytesIO(pickle.dumps(plain)))
    assert (sorted(loaded), loaded["w"].tolist()) == (["b", "w"], array.tolist())
    plain["UnpackBigParamInfor@@"]["w"]["OriginShape"] = (2**40, 5)
    with pytest.raises(ValueError, match="do not fill its shape"):
        proa.load(io.BytesIO(pickle.dumps(plain)))


def test_a_raw_tensor_is_matched_and_not_evaluated():
    class Dense:
        def __reduce__(self):
            return eval, ("data", {"data": np.arange(3)})

    assert proa.load(io.BytesIO(pickle.dumps({"x": [Dense()]})))["x"][0].tolist() == [0, 1, 2]


@pytest.mark.parametrize("protocol", range(6))
def test_arrays_in_a_plain_pickle_become_tensors(protocol):
    array = np.asfortranarray(np.arange(6, dtype=">f4").reshape(2, 3))
    loaded = proa.load(io.BytesIO(pickle.dumps({"a": array, "b": [np.ones(2, "int32")]}, protocol)))
    assert (loaded["a"].dtype, loaded["a"].tolist(), loaded["b"][0].dtype) == (proa.float32, array.tolist(), proa.int32)


@pytest.mark.parametrize("protocol", [3, 4])
def test_large_arrays_that_are_read_in_place(protocol):
    array = np.asfortranarray(np.arange(1 << 20, dtype=">f4").reshape(4, -1))
    data = pickle.dumps([array, array, array.tobytes()], protocol)
    first, second, plain = proa.load(io.BytesIO(data), return_numpy=True)
    assert (first is second, first.flags.writeable, plain == array.tobytes()) == (True, True, True)
    np.testing.assert_array_equal(first, array)
    np.testing.assert_array_equal(proa.load(io.BytesIO(data))[1].numpy(), array)
    with pytest.raises(ValueError, match="cut short"):
        proa.load(io.BytesIO(data[: 1 << 21]))


def test_safetensors_both_ways_with_the_library(tmp_path):
    arrays = {"odd": np.arange(3, dtype="int8"), "wide": np.arange(6.0).reshape(2, 3).T, "none": np.ones((0, 2), "f4")}
    proa.save(arrays, tmp_path / "ours.safetensors")
    safetensors.numpy.save_file({key: array.copy() for key, array in arrays.items()}, tmp_path / "theirs")
    for loaded in safetensors.numpy.load_file(tmp_path / "ours.safetensors"), flat(proa.load(tmp_path / "theirs")):
        for key, array in arrays.items():
            np.testing.assert_array_equal(loaded[key], array, strict=True)
