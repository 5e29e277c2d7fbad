import os

import numpy as np
import pytest
from compat.mindspore.write_samples import SAMPLES, Net

import proa.compat.mindspore as ms
from proa._cli import files
from proa._lib.files import ckpt, safetensors, wire
from proa._lib.files.errors import FormatError
from proa.compat.mindspore import Tensor, nn


def values(entries):
    return {name: value if isinstance(value, str) else value.tolist() for name, value in entries.items()}


@pytest.mark.parametrize("name", ["mindspore210_adam", "mindspore200_adam", "mindspore210_crc"])
def test_samples_load(name):
    expected = {key: array for key, array in np.load(SAMPLES / f"{name}.ckpt.npz").items() if "check/" not in key}
    loaded = ms.load_checkpoint(SAMPLES / f"{name}.ckpt")
    assert values(loaded) == values(expected)
    assert all(isinstance(value, str) or value.asnumpy().dtype == expected[key].dtype for key, value in loaded.items())


def test_version_1_opens():
    loaded = ms.load_checkpoint(SAMPLES / "proa1.ckpt")
    tensors = {"weight": [[0, 1, 2], [3, 4, 5]], "half": [1.5, -2], "flags": [True, False]}
    assert values(loaded) == tensors | {"epoch": 3, "note": "héllo"}
    assert [loaded[name].dtype for name in tensors] == [ms.float32, ms.bfloat16, ms.bool_]


def test_a_newer_version_is_refused(tmp_path):
    (tmp_path / "a.ckpt").write_bytes((SAMPLES / "proa1.ckpt").read_bytes().replace(b"proa:0001", b"proa:0002"))
    with pytest.raises(FormatError, match=r"version 2.*newer proa"):
        ms.load_checkpoint(tmp_path / "a.ckpt")


@pytest.mark.parametrize("release", ["210", "200"])
def test_training_goes_on_from_a_sample(release, request):
    if release == "200":
        request.getfixturevalue("release_2_0")
    path, net = SAMPLES / f"mindspore{release}_adam.ckpt", Net()
    check, loss = np.load(f"{path}.npz"), nn.SoftmaxCrossEntropyWithLogits(True, "mean")
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss), nn.Adam(net.trainable_params(), 0.5))
    assert ms.load_param_into_net(step, ms.load_checkpoint(path)) == ([], ["epoch_num", "lr", "done", "note"])
    np.testing.assert_allclose(net(Tensor(check["check/x"])), check["check/eval_logits"], atol=1e-6)
    step.set_train()(Tensor(check["check/x"]), Tensor(check["check/label"]))
    for each in net.get_parameters():
        np.testing.assert_allclose(each, check[f"check/step4/{each.name}"], atol=1e-6)


def test_the_bytes_between_head_and_trailer_are_mindspores(tmp_path):
    real = SAMPLES / "mindspore210_adam.ckpt"
    ms.save_checkpoint(ms.load_checkpoint(real), tmp_path / "copy")
    assert (tmp_path / "copy.ckpt").read_bytes()[ckpt._HEAD_SIZE : -ckpt._TRAILER_SIZE] == real.read_bytes()


@pytest.mark.parametrize("options", [{}, {"crc_check": True}, {"format": "safetensors"}])
def test_round_trip(tmp_path, monkeypatch, options):
    monkeypatch.setattr(ckpt, "_PIECE", 8)
    saved = {"half": Tensor([[1.5, 2]] * 3, ms.bfloat16), "none": Tensor(np.zeros(0)), "flags": Tensor([True, False])}
    ms.save_checkpoint(saved, tmp_path / "a", append_dict={"epoch": 3, "note": "héllo"}, **options)
    loaded = ms.load_checkpoint(*tmp_path.iterdir())
    assert values(loaded) == values(saved) | {"epoch": 3, "note": "héllo"} and loaded["half"].dtype == ms.bfloat16


def test_every_cut_and_every_flipped_byte_is_found(tmp_path):
    path = tmp_path / "a.ckpt"
    ms.save_checkpoint(nn.Dense(2, 1), path)
    good = path.read_bytes()
    for at in range(len(good)):
        for data in good[:at], good[:at] + bytes([good[at] ^ 1 << at % 8]) + good[at + 1 :]:
            path.write_bytes(data)
            with pytest.raises(FormatError, match=r"a\.ckpt"):
                ms.load_checkpoint(path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [("adam", lambda data: data[:-3], "cut short"), ("crc", lambda data: data[:40] + b"?" + data[41:], "checksum")],
)
def test_damage_to_mindspores_files(tmp_path, name, damage, message):
    (tmp_path / "a.ckpt").write_bytes(damage((SAMPLES / f"mindspore210_{name}.ckpt").read_bytes()))
    with pytest.raises(FormatError, match=message):
        ms.load_checkpoint(tmp_path / "a.ckpt")


def test_mindspores_checksum_of_safetensors(tmp_path):
    real, copy = SAMPLES / "mindspore210_crc.safetensors", tmp_path / "a.safetensors"
    loaded, good = ms.load_checkpoint(real), real.read_bytes()
    assert values(loaded) == {"w": [[0, 1, 2], [3, 4, 5]], "é": [True, False], "epoch": 3, "lr": 0.5, "done": True}
    ms.save_checkpoint(loaded, copy, crc_check=True, format="safetensors")
    assert safetensors.read(copy).metadata["crc_num"] == safetensors.read(real).metadata["crc_num"]
    start = 8 + int.from_bytes(good[:8], "little")
    for at in (good.index(b'"w"') + 1, start, *range(start + 8, len(good))):  # a name, the epoch, and the other data
        copy.write_bytes(good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
        with pytest.raises(FormatError, match="checksum"):
            ms.load_checkpoint(copy)


@pytest.mark.parametrize("format", ["ckpt", "safetensors"])
def test_saving_over_a_read_only_checkpoint(tmp_path, monkeypatch, format):
    monkeypatch.setattr(os, "access", lambda path, _: bool(os.stat(path).st_mode & 0o200))  # also for root
    (path := tmp_path / f"a.{format}").touch(0o400)
    ms.save_checkpoint({"w": Tensor([2.0])}, path, format=format)
    assert values(ms.load_checkpoint(path)) == {"w": [2]} and path.stat().st_mode & 0o777 == 0o400


def test_loading_into_a_network():
    net = nn.Dense(1, 1, 0, 0)
    with pytest.raises(RuntimeError, match=r"bias is Float32\[1\] in the network, but Float32\[2\]"):
        ms.load_param_into_net(net, {"weight": Tensor([[1.0]]), "bias": Tensor([1.0, 2])})
    with pytest.warns(UserWarning, match="2 parameters"):
        assert ms.load_param_into_net(net, {"moments.weight": Tensor([[1.0]])})[0] == ["weight", "bias"]
    assert net.weight.item() == 0
    nested = {"net.weight": Tensor([[2]], ms.float16), "net.bias": Tensor([3.0])}
    assert ms.load_param_into_net(net, nested) == ([], [])
    assert (net.weight.item(), net.weight.dtype, net.bias.item()) == (2, ms.float32, 3)
    options = {"specify_prefix": ["fc", "bn"], "filter_prefix": "bn.m", "choice_func": lambda name: "bias" not in name}
    assert set(ms.load_checkpoint(SAMPLES / "mindspore210_crc.ckpt", **options)) == {"bn.gamma", "bn.beta", "fc.weight"}


def test_inspect_and_convert(tmp_path, capsys):
    real, middle, back = str(SAMPLES / "mindspore200_adam.ckpt"), str(tmp_path / "a.pdparams"), str(tmp_path / "b.ckpt")
    files.convert(real, middle, None, ())
    files.convert(middle, back, None, ())
    assert values(ms.load_checkpoint(back)) == values(ms.load_checkpoint(real))
    files.inspect(back, ())
    shown = " ".join(capsys.readouterr().out.split())
    assert "fc.weight float32 [3, 8]" in shown and "format ckpt" in shown and "checksum verified" in shown


def test_the_wire_format():
    assert wire.integer_fields(1, [300]) + wire.delimited(2, "a") == b"\x08\xac\x02\x12\x01a"
    message = wire.Message(wire.integer_fields(1, [-1]) + wire.delimited(1, b"\x03\x8e\x02"))
    assert message.integers(1) == [-1, 3, 270] and message.text(2, "absent") == "absent"
