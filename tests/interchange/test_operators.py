"""Every operator, read from the files of real releases and written by proa, gives what those releases gave."""

import functools
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from interchange import cases

import proa
from proa import inference, static
from proa._lib.files import program_desc
from proa._lib.interchange import legacy, pir_reading, table

SAMPLES = Path(__file__).with_name("samples")
RELEASES = "paddle331", "paddle262"


@functools.cache
def files_of(release):
    with zipfile.ZipFile(SAMPLES / f"{release}.zip") as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def recorded(release):
    return [name.removesuffix(".npz") for name in files_of(release) if name.endswith(".npz")]


def unpacked(release, name, folder):
    for file, contents in files_of(release).items():
        if file.startswith(f"{name}."):
            (folder / file).write_bytes(contents)
    return str(folder / name)


def check(run, release, name):
    """`run` takes arrays by name."""
    known = np.load(io.BytesIO(files_of(release)[f"{name}.npz"]))
    for number, sizes in enumerate(cases.SIZES):
        results = run({f"x{place}": array for place, array in enumerate(cases.inputs(name, sizes))})
        assert len(results) == len(known) // len(cases.SIZES)
        for place, found in enumerate(results):
            wanted = known[f"{number} {place}"]
            assert (found.shape, found.dtype.kind) == (wanted.shape, wanted.dtype.kind), f"result {place}"
            np.testing.assert_allclose(found, wanted, 1e-4, 2e-5, err_msg=f"result {place}")


def predictor_of(prefix):
    predictor = inference.create_predictor(inference.Config(prefix))

    def run(arrays):
        for name in predictor.get_input_names():
            predictor.get_input_handle(name).copy_from_cpu(arrays[name])
        predictor.run()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()]

    return run


def without_calls(prefix):
    """Leave what Paddle reads."""
    path = Path(f"{prefix}.json")
    path.write_text(json.dumps({key: item for key, item in json.loads(path.read_text()).items() if key != "proa"}))
    return str(prefix)


@pytest.mark.parametrize(("release", "name"), [(release, name) for release in RELEASES for name in recorded(release)])
def test_reading(release, name, tmp_path):
    check(predictor_of(unpacked(release, name, tmp_path)), release, name)


def test_every_operator_is_in_a_sample():
    found = set()
    for name, contents in (item for release in RELEASES for item in files_of(release).items()):
        if name.endswith(".json"):
            found.update(each.kind for each in pir_reading.graph_of(json.loads(contents)).body.walk())
        elif name.endswith(".pdmodel"):
            found.update(each.kind for each in legacy.graph_of(program_desc.parse(contents))[0].body.walk())
    assert sorted(table.rules().keys() - found) == ["assert"]  # which Paddle leaves out of its files


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("name", ["norms", "recurrent", "branches", "loops"])
def test_as_a_program_and_saved_again(release, name, tmp_path):
    prefix, executor = unpacked(release, name, tmp_path), static.Executor()
    with static.scope_guard(static.Scope()):
        program, _, fetches = static.load_inference_model(prefix, executor)
        check(lambda arrays: executor.run(program, arrays, fetches), release, name)
    proa.jit.save(proa.jit.load(prefix), tmp_path / "again")
    check(predictor_of(str(tmp_path / "again")), release, name)
    check(predictor_of(without_calls(tmp_path / "again")), release, name)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", cases.WRITTEN)
def test_writing(name, tmp_path):
    layer, specs = cases.built(proa, name)
    proa.jit.save(layer, tmp_path / name, specs)
    loaded = proa.jit.load(tmp_path / name)
    for sizes in cases.SIZES:
        given = list(map(proa.to_tensor, cases.inputs(name, sizes)))
        for a, b in zip(loaded(given), layer(given), strict=True):
            np.testing.assert_array_equal(a.numpy(), b.numpy())
    check(predictor_of(without_calls(tmp_path / name)), "paddle331", name)


_NOT_IN_ONNX = {"special", "running", "counting", "patches", "beams", "detection", "drawing"}


@pytest.mark.parametrize("name", sorted(set(cases.WRITTEN) - _NOT_IN_ONNX))
def test_onnx(name, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    layer, specs = cases.built(proa, name)
    proa.onnx.export(layer, tmp_path / name, specs, 18)
    check(functools.partial(onnxruntime.InferenceSession(tmp_path / f"{name}.onnx").run, None), "paddle331", name)
