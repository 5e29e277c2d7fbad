"""`proa run --as`, and the names that old programs expect of their libraries."""

import pytest

from proa._engine import release

REPORT = """
    import importlib.metadata, paddle
    def report():
        v = paddle.version
        assert paddle.__version__ == v.full_version == f"{v.major}.{v.minor}.{v.patch}"
        assert importlib.metadata.version("paddlepaddle") == v.full_version
        paddle.utils.require_version(v.full_version, v.full_version)
        print(v.full_version, importlib.metadata.version("mindspore"), paddle.in_dynamic_mode())
    report()
"""
SPAWN = "import subprocess, sys; sys.exit(subprocess.run([sys.executable, *sys.argv[1:]]).returncode)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("paddle==2.4", {"paddle": (2, 4, 0)}),
        ("paddlepaddle == 1.8.5, mindspore==2.10", {"paddle": (1, 8, 5), "mindspore": (2, 10, 0)}),
    ],
)
def test_parsing(text, expected):
    assert release.parse(text) == expected


@pytest.mark.parametrize(
    "text", ["2.4", "paddle>=2.4", "paddle==2", "torch==2.0", "paddle==9.0", "mindsporepaddle==2.0"]
)
def test_what_is_no_release(text):
    with pytest.raises(ValueError, match="is not a release"):
        release.parse(text)


def test_a_stated_release_holds_in_children(project):
    project.write("spawn.py", SPAWN)
    project.write("main.py", REPORT)
    run = [project.proa, "run", "--as", "paddle==2.4", "--as", "mindspore==2.0"]
    assert project.output(*run, "spawn.py", "main.py") == "2.4.0 2.0.0 True\n"
    assert project.output(project.proa, "run", "main.py") == "3.3.1 2.10.0 True\n"


def test_paddle_1_starts_in_static_mode(project):
    project.write("main.py", REPORT)
    assert project.output(project.proa, "run", "--as", "paddle==1.8.5", "main.py") == "1.8.5 2.10.0 False\n"


def test_a_bad_release_is_a_usage_error(project):
    result = project.run(project.proa, "run", "--as", "paddle=2.4", "main.py")
    assert result.returncode == 2 and "write it like paddle==2.4" in result.stderr


@pytest.mark.parametrize("launcher", [[], ["spawn.py"]], ids=["here", "in a child"])
def test_old_names_of_numpy_and_collections(project, launcher):
    source = """
        import sys
        print("numpy" in sys.modules)
        from collections import Iterable, Mapping
        import numpy as np
        assert isinstance([], Iterable) and isinstance({}, Mapping)
        assert (np.int, np.float, np.object, np.str) == (int, float, object, str)
        assert np.zeros(1, np.bool).dtype == bool and np.zeros(1, np.long).dtype == np.int64
        assert np.Inf == -np.NINF == float("inf") and np.NaN != np.NaN
        assert np.product([2, 3]) == 6 and np.asscalar(np.array([1.5])) == 1.5
        assert np.in1d([[1, 2]], [2]).tolist() == [False, True]
        assert np.fromstring(b"\\1\\2", dtype="uint8").tolist() == np.fromstring("1 2", int, sep=" ").tolist() == [1, 2]
        assert not hasattr(np, "absent") and np.linalg.norm([3, 4]) == np.fft.fft([5]).real[0]
        assert type(np.__loader__).__name__ == "SourceFileLoader"
    """
    project.write("spawn.py", SPAWN)
    project.write("main.py", source)
    result = project.run(project.proa, "run", *launcher, "main.py")
    assert (result.stdout, result.stderr) == (f"{not launcher}\n", "")


def test_launch_has_its_own_options(project):
    assert "usage: proa launch" in project.output(project.proa, "launch", "--help")
