"""Paddle 3's two files: the first version opens, a failed save loses nothing, and bad files are refused."""

import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
from interchange.test_operators import unpacked

import proa
from proa import jit, nn
from proa._lib.files.errors import FormatError
from proa._lib.interchange import pir_reading
from proa.static import InputSpec

FIXTURES = Path(__file__).parents[1] / "jit/fixtures"


@pytest.fixture
def own(tmp_path):
    for ending in ".json", ".pdiparams":
        (tmp_path / f"net{ending}").write_bytes((FIXTURES / f"graph_1{ending}").read_bytes())
    return tmp_path / "net"


def check(prefix):
    known, loaded = json.loads((FIXTURES / "version_1.json").read_text()), jit.load(prefix)
    x = proa.to_tensor(known["input"])
    np.testing.assert_allclose(loaded(x).numpy(), known["eval"], rtol=1e-5, atol=1e-6)
    proa.seed(1)
    np.testing.assert_allclose(loaded.train()(x).numpy(), known["train"], rtol=1e-4, atol=1e-5)


def test_version_1_opens(own):
    check(own)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_editor_may_lay_the_graph_out_anew(encoding, own):
    path = own.with_suffix(".json")
    path.write_text(json.dumps(json.loads(path.read_text()), indent=4) + "\n", encoding, newline="\r\n")
    check(own)


@pytest.mark.parametrize("ending", [".json", ".pdiparams"])
def test_no_damaged_file_gives_another_result(ending, own):
    path, rng, refused = own.with_suffix(ending), random.Random(0), 0
    good = path.read_bytes()
    for turn in range(150):
        damaged, place = bytearray(good), turn if turn < 40 else rng.randrange(len(good))
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged if turn % 4 else good[:place])
        try:
            check(own)  # A last digit too small for a float changes nothing.
        except FormatError as error:
            refused += "net." in str(error)
    assert refused > 145


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        yield from places(tree[key]) if isinstance(tree[key], dict | list) else ()


@pytest.mark.parametrize("name", ["norms", "branches", "loops", "suppression"])
def test_a_changed_graph_of_paddle_loads_or_names_its_file(name, tmp_path):
    path, rng, refused = Path(unpacked("paddle331", name, tmp_path) + ".json"), random.Random(0), 0
    good = path.read_text()
    for _ in range(60):
        document = json.loads(good)
        tree, key = rng.choice(list(places(document)))
        tree[key] = rng.choice([None, -1, 7, 2**70, 0.5, "", "os.system", "1.while", [], [[]], {}, {"%": 1}, True])
        path.write_text(json.dumps(document))
        try:
            jit.load(tmp_path / name)
        except (FormatError, NotImplementedError) as error:
            assert "Cannot load" in str(error)
            refused += 1
    assert refused > 15


def _edited(own, change):
    path = own.with_suffix(".json")
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))


def _with_unknown_operators(document):
    del document["proa"]
    for op in document["program"]["regions"][0]["blocks"][0]["ops"]:
        op["#"] = {"1.matmul": "1.first", "1.add": "1.second"}.get(op["#"], op["#"])


def _nested(document):
    del document["proa"]
    for _ in range(pir_reading.MAX_NESTING + 1):
        op = {"#": "1.if", "A": [], "I": [], "O": [], "regions": document["program"]["regions"]}
        document["program"]["regions"] = [{"blocks": [{"args": [], "ops": [op]}]}]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda d: d["proa"].update(version=2), FormatError, "format version 2"),
        (lambda d: d["base_code"].update(version=99), FormatError, "format version 99"),
        (lambda d: d["proa"]["variables"].pop(), FormatError, "checksum"),
        (_nested, FormatError, "nested more than 16"),
        (_with_unknown_operators, NotImplementedError, "first; second"),
    ],
)
def test_the_cause_is_named(change, error, message, own):
    _edited(own, change)
    with pytest.raises(error, match=rf"net\.json.*{message}"):
        jit.load(own)


def test_an_oversized_graph_is_not_read(own):
    os.truncate(own.with_suffix(".json"), pir_reading.MAX_BYTES + 1)
    with pytest.raises(FormatError, match="the limit for a graph"):
        jit.load(own)


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("survived", range(4))
def test_a_save_that_stops_leaves_a_whole_model(call, survived, tmp_path, monkeypatch):
    def scaled(layer, weight):
        layer[0].weight.set_value(proa.full([1, 1], weight))
        return layer

    def failing(*args, real=getattr(os, call), left=iter(range(survived)), **kwargs):  # noqa: B008
        if next(left, None) is None:
            raise OSError(28, "No space left on device")
        return real(*args, **kwargs)

    jit.save(scaled(nn.Sequential(nn.Linear(1, 1), nn.ReLU()), 2.0), tmp_path / "net", [InputSpec([1])])
    with monkeypatch.context() as patch:
        patch.setattr(os, call, failing)
        try:
            jit.save(scaled(nn.Sequential(nn.Linear(1, 1), nn.ReLU6()), 9.0), tmp_path / "net", [InputSpec([1])])
            allowed = [6]
        except OSError:
            allowed = [2] if (call, survived) == ("fsync", 0) else [2, 6]
    assert jit.load(tmp_path / "net")(proa.ones([1])).item() in allowed
