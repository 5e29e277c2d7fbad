"""`proa diff`, with proa on both sides or against a small recording of Paddle's."""

import ast
import json
import os
import random
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
import pytest
import support

from proa._cli.diff import command, report
from proa._cli.diff.agent import measures, recording

PROGRAMS = Path(__file__).with_name("diff_programs")
RECORDED = PROGRAMS / "ignoring.recording"  # format version 1; never to be written again
pytestmark = support.not_on_windows("fork and process groups")


def diff(folder, *arguments, fault=""):
    done = subprocess.run(
        [sys.executable, "-m", "proa", "diff", *map(str, arguments)],
        cwd=folder, env=os.environ | {"FAULT": fault}, capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    return done.returncode, done.stdout + done.stderr


def line_of(name, text):
    number = next(n for n, line in enumerate((PROGRAMS / name).read_text().splitlines(), 1) if text in line)
    return f"{name}:{number}"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")

    def recorded(name):
        if not (folder / name).exists():
            assert diff(folder, "--steps", 2, "--record", name, PROGRAMS / name) == (0, f"Wrote {name}.\n")
        return folder / name

    return recorded


@pytest.mark.parametrize("name", ["faulty.py", "static.py", "cloned.py", "program.py", "cells.py", "started.py"])
def test_unseeded_runs_agree_and_write_nothing(name, recorded, tmp_path):
    status, text = diff(tmp_path, "--json", "--against", recorded(name), PROGRAMS / name)
    verdict = json.loads(text)
    assert (status, verdict["steps"], verdict["difference"]) == (0, 2, None)
    assert all(verdict["compared"][group]["count"] >= 6 for group in ("outputs", "gradients", "updates"))
    assert [step for step, theirs, ours in verdict["losses"] if theirs == pytest.approx(ours)] == [1, 2]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "fault", "step", "site", "what"),
    [
        ("faulty.py", "value", 1, line_of("train.py", "leaky_relu"), "the output"),
        ("faulty.py", "schedule", 2, line_of("train.py", "optimizer.step"), "the learning rate"),
        ("faulty.py", "parameters", 1, line_of("train.py", "cross_entropy"), "the parameters"),
        ("faulty.py", "path", 1, line_of("faulty.py", "    proa.ones"), "the path through the script"),
        ("static.py", "any", 1, line_of("static.py", "layers.scale"), "the output"),
        ("cells.py", "any", 2, line_of("cells.py", ".train("), "the update of"),
    ],
)
def test_a_fault_is_placed(name, fault, step, site, what, recorded, tmp_path):
    status, text = diff(tmp_path, "--json", "--against", recorded(name), PROGRAMS / name, fault=fault)
    first = json.loads(text)["difference"]
    assert (status, first["step"]) == (1, step) and first["site"].endswith(site) and first["what"].startswith(what)


def test_paddles_recording_shows_a_deliberate_difference(tmp_path):
    status, text = diff(tmp_path, "--against", RECORDED, "--plot", "plot.png", PROGRAMS / "ignoring.py")
    assert status == 1 and "from Paddle 3.3.1 is in step 2" in text and line_of("ignoring.py", "cross_entropy") in text
    assert "still equal   input 0, input 1" in text and "ignored labels" in text
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_side_that_cannot_run_shows_its_error(recorded, tmp_path):
    status, text = diff(tmp_path, "--against", recorded("faulty.py"), PROGRAMS / "faulty.py", fault="crash")
    assert status == 2 and text.startswith("proa ended") and "OSError: no such luck" in text
    status, text = diff(tmp_path, "--against", sys.executable, "--record", "file", PROGRAMS / "ignoring.py")
    assert status == 2 and text.startswith("The original ended") and "No module named 'paddle'" in text
    assert not list(tmp_path.iterdir())


def test_the_users_files_stay_and_no_process_does(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old/kept.txt").write_text("mine")
    status, text = diff(tmp_path, "--against-options=", PROGRAMS / "writing.py", tmp_path / "children")
    assert (status, text.splitlines()[0]) == (0, "All agreed with proa over a run without steps.")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["children", "kept.txt", "old"]
    assert (tmp_path / "old/kept.txt").read_text() == "mine"

    def runs(number):
        state = subprocess.run(["ps", "-o", "stat=", "-p", number], capture_output=True, text=True).stdout
        return state.strip()[:1] not in ("", "Z")

    children, deadline = (tmp_path / "children").read_text().split(), time.monotonic() + 30
    while any(map(runs, children)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert len(children) == 2 and not any(map(runs, children))


def test_the_recorder_is_for_python_37_and_imports_only_numpy(tmp_path):
    command.write_recorder(tmp_path / "recorder.pyz")
    with zipfile.ZipFile(tmp_path / "recorder.pyz") as archive:
        nodes = [
            n for name in archive.namelist() for n in ast.walk(ast.parse(archive.read(name), feature_version=(3, 7)))
        ]
    names = {node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
    names |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    assert names - sys.stdlib_module_names == {"numpy", "proa_recorder.__main__"}


def test_a_damaged_recording_is_never_misread(tmp_path):
    def contents(path):
        reader = recording.Reader(str(path))
        return {key: reader.get(key).elements.tobytes() for key in reader.facts["entries"]}

    good, known, rng, refused = RECORDED.read_bytes(), contents(RECORDED), random.Random(0), 0
    for turn in range(200):
        damaged, place = bytearray(good), rng.randrange(len(good))
        damaged[place] ^= 1 << rng.randrange(8)
        (tmp_path / "file").write_bytes(damaged if turn % 5 else good[:place])
        try:
            assert contents(tmp_path / "file") == known
        except ValueError as error:
            assert str(tmp_path / "file") in str(error)
            refused += 1
    assert refused > 100


def test_a_sample_finds_its_place_in_the_whole():
    whole = np.ones((3, recording.MAX_ELEMENTS // 2), np.float32)
    theirs, place = recording.array_of(whole).sampled(), recording.sample_of(whole.size)[-1]
    whole.ravel()[place] = 1.5
    gap = measures.gap_between(theirs, recording.array_of(whole), measures.VALUE, 0)
    assert (gap.error, gap.place) == (0.5, [2, place - 2 * whole.shape[1]])


@pytest.mark.parametrize(
    ("ours", "error"), [([np.nan, np.inf, 2], 0), ([0, np.inf, 2], np.inf), ([np.nan, np.inf, 3], 0.5)]
)
def test_what_is_not_finite_must_be_so_on_both_sides(ours, error):
    theirs = recording.array_of([np.nan, np.inf, 2])
    assert measures.gap_between(theirs, recording.array_of(ours), measures.VALUE, 0).error == error


def test_what_is_called_deliberate_is_in_the_docs():
    page = (Path(__file__).parents[2] / "docs/compatibility.md").read_text()
    assert all(f"`{kinds.partition('|')[0]}`" in page for kinds, _, _ in report.DELIBERATE)
