"""A program for the latest release keeps working, and what any release stored opens whole."""

import shutil
from pathlib import Path

import pytest
from promises import signatures
from support import output_of, start_python

import proa

HERE = Path(__file__).parent
RUN = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"


def test_released_signatures_hold():
    assert output_of(start_python(RUN, HERE / "signatures.py")) == ""


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("x axis=0", "x axis=0 name=None", None),
        ("x :axis=0", "x axis=0", None),
        ("x axis=0", "*args **options", None),
        ("x axis=0", "x", "axis is gone"),
        ("x axis=0", "x dim=0", "axis has become dim"),
        ("x axis=0", "x :axis=0", "axis is gone"),
        ("x axis=0", "x axis=-1", "the default of axis has changed"),
        ("x **options", "x", "**options is gone"),
        ("x", "x y", "y is new and has no default"),
    ],
)
def test_what_counts_as_a_break(old, new, why):
    assert signatures.incompatibility(old.split(), new.split()) == why


def test_a_lost_name_is_a_break():
    lost = ["paddle.no_such_name", "paddle.nn.Linear.no_such_member ( self"]
    assert list(signatures.breaks(lost)) == [f"{line.split()[0]} is missing" for line in lost]


@pytest.mark.parametrize("release", sorted(path.name for path in (HERE / "files").iterdir()))
def test_released_files_open(release, tmp_path):
    output_of(start_python(RUN, HERE / "formats.py", "read", shutil.copytree(HERE / "files" / release, tmp_path / "a")))


def test_the_same_checks_hold_for_new_files(tmp_path):
    for action in ("write", "read"):
        output_of(start_python(RUN, HERE / "formats.py", action, tmp_path))


@pytest.mark.parametrize("is_released", [True, False])
def test_what_pickle_wrote_of_tensors_and_dtypes_opens(is_released, tmp_path):
    path = HERE / "files/3af6f66/objects.pickle" if is_released else tmp_path / "objects.pickle"
    if not is_released:
        output_of(start_python(RUN, HERE / "pickled.py", path))
    found = proa.load(path)
    assert {key: value.tolist() for key, value in found["state"].items()} == {"weight": [[1, 2]], "bias": [3, 4]}
    assert (found["half"].dtype, float(found["half"]), found["dtype"]) == (proa.bfloat16, 1.5, proa.int8)
