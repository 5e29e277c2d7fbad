import argparse
import os
from pathlib import Path

import pytest

import proa
from proa._cli import main

SAMPLES = Path(__file__).parents[1] / "lib/files/samples"


def test_inspect(capsys):
    assert main(["inspect", str(SAMPLES / "proa1_half.safetensors")]) == 0
    assert main(["inspect", str(SAMPLES / "paddle331_nested.pdparams")]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert set(lines) >= {
        "b.weight bfloat16 [2, 3]", "arrays 6, with 25 elements in 66 bytes", "integrity checksum verified",
        "model/fc.weight float32 [8, 3]", "epoch int 3", "integrity unknown: the file has no checksum",
    }  # fmt: skip


def test_convert_there_and_back(tmp_path):
    source, middle, back = SAMPLES / "paddle331_nested.pdparams", tmp_path / "m.safetensors", tmp_path / "m.pdparams"
    assert main(["convert", str(source), str(middle), "--key", "model"]) == 0
    assert main(["convert", str(middle), str(back)]) == 0
    assert repr(dict(proa.load(back))) == repr(dict(proa.load(source)["model"]))


def test_allow(tmp_path, capsys):
    proa.save({"options": argparse.Namespace(rate=1)}, tmp_path / "file")
    assert main(["inspect", str(tmp_path / "file")]) == 1
    assert main(["inspect", str(tmp_path / "file"), "--allow", "argparse.Namespace"]) == 0
    assert "Namespace(rate=1)" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["inspect", "absent"], "no such file"),
        (["inspect", "damaged"], "checksum is"),
        (["convert", "damaged", "out.pdparams"], "checksum is"),
        (["convert", "nested", "out.safetensors"], "also has ['epoch']"),
        (["convert", "nested", "out.pdparams", "--key", "ema"], "has no entry 'ema'"),
        (["convert", "nested", "out.bin"], "which format"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(tmp_path, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(tmp_path)
    Path("nested").write_bytes((SAMPLES / "paddle331_nested.pdparams").read_bytes())
    Path("damaged").write_bytes((SAMPLES / "proa1_half.pdparams").read_bytes().replace(b"a.bias", b"a.bies"))
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert sorted(os.listdir()) == ["damaged", "nested"]


@pytest.mark.parametrize("name", ["net.json", "net.pdiparams", "."])
def test_inspect_an_exported_model(name, tmp_path, capsys):
    proa.jit.save(proa.nn.Linear(4, 2), tmp_path / "net", [proa.static.InputSpec([None, 4], name="x")])
    assert main(["inspect", str(tmp_path / name)]) == 0
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert {"forward input x float32 [-1, 4]", "arrays 2, with 10 elements"} <= set(lines)
    assert any(line.startswith("forward output") and line.endswith("float32 [-1, 2]") for line in lines)
