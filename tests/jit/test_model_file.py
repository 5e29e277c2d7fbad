"""The calls in an exported model: old files open, and bad ones are refused."""

import inspect
import json
import os
import random
from pathlib import Path

import numpy as np
import pytest

import proa
from proa import jit, nn
from proa._lib.files import safetensors
from proa._lib.files.errors import FormatError
from proa.static import InputSpec, _calls

FIXTURE = Path(__file__).parent / "fixtures" / "version_1.model.safetensors"  # never to be written again


def _write(path, graph):
    contents = safetensors.read(FIXTURE)
    text = graph if isinstance(graph, str) else json.dumps(graph)
    safetensors.write(f"{path}.model.safetensors", contents.tensors, {"proa.graph": text})


def _graph():
    return json.loads(safetensors.read(FIXTURE).metadata["proa.graph"])


def test_version_1_opens():
    known, loaded = json.loads(FIXTURE.with_name("version_1.json").read_text()), jit.load(FIXTURE)
    x = proa.to_tensor(known["input"])
    np.testing.assert_allclose(loaded(x).numpy(), known["eval"], rtol=1e-5, atol=1e-6)
    proa.seed(1)
    np.testing.assert_allclose(loaded.train()(x).numpy(), known["train"], rtol=1e-4, atol=1e-5)


def test_a_model_file_may_call_nothing_that_takes_a_path_or_code():
    for name, function in _calls.FUNCTIONS.items():
        taken = set(inspect.signature(function).parameters)
        assert not taken & {"path", "file", "filename", "func", "hook", "fn"}, name


def test_every_function_that_version_1_could_call_is_still_there():
    assert set(FIXTURE.with_name("version_1_calls.txt").read_text().split()) <= _calls.FUNCTIONS.keys()


def _first_call(graph):
    return graph["methods"]["forward"]["eval"]["calls"][0]


def _layer(graph):
    return next(call["layer"] for call in graph["methods"]["forward"]["eval"]["calls"] if "layer" in call)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda g: g.update(version=2), "format version 2"),
        (lambda g: _first_call(g).update(call="save"), "calls 'save'"),
        (lambda g: _first_call(g).update(call="Tensor.__reduce__"), "not among the functions"),
        (lambda g: _first_call(g).update(kwargs={"a=1), print(b": 1}), "not the name of an argument"),
        (lambda g: _first_call(g).update(args=[{"value": 10**6}]), "used before it is made"),
        (lambda g: _first_call(g).update(args=json.loads("[" * 200 + "]" * 200)), "nested more than 100"),
        (lambda g: _layer(g).update({"class": "Layer"}), "'Layer'"),
        (lambda g: _layer(g)["options"].update(num_layers=10**9), "limit is 256"),
        (lambda g: _layer(g)["options"].update(hidden_size=10**9), "graph cannot be used"),
        (lambda g: g["stored"][0].update(tensor="../other"), "is missing"),
        (lambda g: g["stored"][0].update(keys=["_parameters"]), "is taken"),
    ],
)
def test_a_bad_graph_is_refused(change, message, tmp_path):
    graph = _graph()
    change(graph)
    _write(tmp_path / "net", graph)
    with pytest.raises(FormatError, match=rf"net\.model\.safetensors.*{message}"):
        jit.load(tmp_path / "net")


def test_no_damaged_file_loads(tmp_path):
    good, rng, path = FIXTURE.read_bytes(), random.Random(0), tmp_path / "net.model.safetensors"
    for turn in range(400):
        damaged, place = bytearray(good), turn if turn < 60 else rng.randrange(len(good))
        damaged[place] ^= 1 << rng.randrange(8)
        path.write_bytes(damaged if turn % 4 else good[:place])
        with pytest.raises(FormatError, match=r"net\.model\.safetensors"):
            jit.load(path)


def test_a_changed_graph_loads_or_raises_the_one_error(tmp_path):
    def places(tree):
        for key in tree if isinstance(tree, dict) else range(len(tree)):
            yield tree, key
            yield from places(tree[key]) if isinstance(tree[key], dict | list) else ()

    rng, refused = random.Random(0), 0
    for _ in range(150):
        graph = _graph()
        tree, key = rng.choice(list(places(graph)))
        tree[key] = rng.choice([None, -1, 2**70, 0.5, "", "os.system", [], [[]], {}, {"value": 0}, {"tuple": 1}, True])
        _write(tmp_path / "net", graph)
        try:
            jit.load(tmp_path / "net")
        except FormatError:
            refused += 1
    assert refused > 50


def test_other_files_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"net\.json"):
        jit.load(tmp_path / "net")
    proa.save({"w": proa.ones([1])}, tmp_path / "net.model.safetensors")
    with pytest.raises(FormatError, match="holds no graph"):
        jit.load(tmp_path / "net")


def test_saving_replaces_a_model_of_version_1(tmp_path):
    _write(tmp_path / "net", _graph())
    jit.save(nn.Tanh(), tmp_path / "net", [InputSpec([1])])
    assert sorted(os.listdir(tmp_path)) == ["net.json", "net.pdiparams"]
