"""`proa run` is compared with the interpreter itself."""

import importlib.metadata
import py_compile
import zipapp

import pytest
from support import INTERRUPTED, needs_links

SURROUNDINGS = """
    import atexit, pickle, sys, __main__
    class Local: pass
    print(sys.argv, sys.path, __name__, __file__, __package__, __spec__ and __spec__.name, type(__loader__))
    print(sorted(globals()), vars(__main__) is globals(), type(__builtins__), sys.stdin.read())
    def annotated(x: int): pass
    print(annotated.__annotations__)
    atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Local()))), sys.argv))
"""
ARGUMENTS = ["a b", "--", "-h", "--profile", "--version", "-m", "--tr", ""]
LINK = pytest.param("link.py", marks=needs_links)


def outcome(result):
    return result.returncode, result.stdout, result.stderr


@pytest.mark.parametrize(
    "target",
    ["app/main.py", "./app/../app/main.py", LINK, "app", "app.pyz", "main.pyc", "-m app.main", "-m app"],
)
def test_a_program_sees_what_python_shows_it(project, target):
    script = project.write("app/main.py", SURROUNDINGS)
    project.write("app/__main__.py", SURROUNDINGS)
    project.write("app/__init__.py", "import sys; print(sys.argv)")
    if target == "link.py":
        (project.folder / target).symlink_to(script)
    zipapp.create_archive(script.parent)
    py_compile.compile(script, project.folder / "main.pyc")
    command = [*target.split(), *ARGUMENTS]
    expected = project.output(project.python, *command, stdin="typed")
    assert project.output(project.proa, "run", *command, stdin="typed") == expected


@pytest.mark.parametrize("variables", [{}, {"PYTHONSAFEPATH": "1"}], ids=["plain", "safe-path"])
def test_python_dash_m_proa_is_the_same_command(project, variables):
    project.write("app/main.py", SURROUNDINGS)
    expected = project.output(project.python, "app/main.py", **variables)
    assert project.output(project.python, "-m", "proa", "run", "app/main.py", **variables) == expected


ENDINGS = {
    "status": ("import sys; sys.exit(3)", 3),
    "message": ("raise SystemExit('no data')", 1),
    "error": ("def f():\n    try: 1 / 0\n    except Exception as e: raise KeyError(1) from e\nf()", 1),
    "syntax": ("x = (1,\nprint(x", 1),
    "own-hook": ("import sys, traceback\nsys.excepthook = lambda *e: print(traceback.extract_tb(e[2]))\n1 / 0", 1),
    "thread": ("import threading; threading.Timer(0.1, print, ['late']).start()", 0),
    "ctrl-c": (
        "import atexit, signal\natexit.register(print, 'bye')\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\nsignal.raise_signal(signal.SIGINT)",
        INTERRUPTED,
    ),
}


@pytest.mark.parametrize(
    ("ending", "target"), [(name, "main.py") for name in ENDINGS] + [("error", "-m main"), ("ctrl-c", "-m main")]
)
def test_a_program_ends_as_under_python(project, ending, target):
    source, status = ENDINGS[ending]
    project.write("main.py", source)
    expected = project.run(project.python, *target.split())
    assert expected.returncode == status
    assert outcome(project.run(project.proa, "run", *target.split())) == outcome(expected)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("run absent.py", 2, "absent.py': [Errno 2] No such file or directory"),
        ("run -m absent", 1, "No module named absent"),
        ("run .", 1, "can't find '__main__' module"),
        ("run", 2, "name a script"),
        ("run --trace absent/trace.json main.py", 1, "cannot write the trace to 'absent/trace.json'"),
        ("", 2, "usage: proa"),
    ],
)
def test_a_wrong_command_is_explained(project, command, status, message):
    project.write("main.py", "print('ran')")
    result = project.run(project.proa, *command.split())
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.parametrize("ending", ["", "raise SystemExit(0)"], ids=["end", "exit"])
def test_a_bad_label_that_is_never_read_fails_the_run(project, ending):
    source = f"""
        import paddle
        labels = (paddle.ones([2, 7]) @ paddle.ones([7])).astype("int64")
        paddle.nn.functional.cross_entropy(paddle.ones([2, 7]), labels)
        {ending}
    """
    project.write("main.py", source)
    result = project.run(project.proa, "run", "main.py", PROA_MODE="default")
    assert result.returncode == 1
    assert result.stderr.count("RangeError") == 1
    assert "main.py:3" in result.stderr


@pytest.mark.parametrize("command", ["info", "run main.py"])
@pytest.mark.parametrize("variable", ["PROA_MODE", "PROA_BACKEND", "PROA_THREADS"])
def test_a_bad_setting_is_one_line(project, command, variable):
    project.write("main.py", "import paddle; print(float(paddle.randn([4]).sum()))")
    result = project.run(project.proa, *command.split(), **{"PROA_BACKEND": "cpu", variable: "plenty"})
    assert (result.returncode, result.stdout) == (1, "")
    (line,) = result.stderr.splitlines()
    assert variable in line
    assert "plenty" in line


def test_version(project):
    assert project.output(project.proa, "--version") == f"proa {importlib.metadata.version('proa')}\n"


def test_info(project):
    cache = project.folder / "kernels"
    lines = project.output(project.proa, "info", PROA_THREADS="3", PROA_CACHE_DIR=str(cache)).splitlines()
    facts = {line[:14].strip(): line[14:] for line in lines}
    assert (facts["Threads"], facts["Devices"]) == ("3", "cpu")
    assert facts["Vector width"].split()[0] in ("4", "8", "16")
    assert facts["Kernel cache"].startswith(str(cache))
    assert facts["CPU"]
