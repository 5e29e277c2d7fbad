import io
import json
import sys

import pytest
from rich.console import Console
from support import INTERRUPTED

from proa._engine.ir.graph import Site
from proa._engine.ir.profile import Profile, Work
from proa._lib.profile_report import chrome_trace, show

SCRIPT = "[bold].py" if sys.platform == "win32" else "[bold]:smile:.py"
SOURCE = """
    import os, signal, paddle
    x = paddle.randn([64, 64])
    for _ in range(3):
        y = x @ x
        float(y.sum())
    os.chdir("..")
    signal.signal(signal.SIGINT, signal.default_int_handler)
"""


@pytest.mark.parametrize(
    ("options", "ending", "status"),
    [
        ("--profile", "", 0),
        ("--profile --trace out.json", "1 / 0", 1),
        ("--trace out.json", "signal.raise_signal(signal.SIGINT)", INTERRUPTED),
    ],
    ids=["end", "error", "ctrl-c"],
)
def test_the_profile_comes_however_the_script_ends(project, options, ending, status):
    project.write(SCRIPT, f"{SOURCE}    {ending}")
    result = project.run(project.proa, "run", *options.split(), SCRIPT, PROA_BACKEND="cpu", PROA_MODE="default")
    assert (result.returncode, result.stdout) == (status, "")
    assert "_cli" not in result.stderr
    rows = [line.split() for line in result.stderr.splitlines()]
    assert ["value", "read", f"{SCRIPT}:5", "3"] in rows
    assert any(f"{SCRIPT}:4" in row and "GFLOP/s" in row for row in rows)

    trace = json.loads((project.folder / ("out.json" if "--trace" in options else "proa-trace.json")).read_text())
    spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
    assert all(0 <= event["ts"] < 600e6 and event["dur"] >= 0 for event in spans)
    assert "planning" in {event["name"] for event in spans}
    assert sum(event["cat"] == "kernel" and event["args"]["line"].endswith(f"{SCRIPT}:4") for event in spans) >= 3


def test_a_script_without_tensors(project):
    project.write("main.py", "print('hello')")
    result = project.run(project.proa, "run", "--profile", "main.py")
    assert (result.returncode, result.stdout) == (0, "hello\n")
    assert "No kernels ran" in result.stderr


def test_the_figures():
    recorded, site, ms = Profile(), Site("/home/net.py", 7), 10**6
    recorded.add("compiling", 1 * ms, 3 * ms)
    recorded.add("planning", 0, 4 * ms)
    recorded.add(Work("matmul", site, 10**8, 1), 4 * ms, 8 * ms)
    recorded.add(Work("matmul", site, 2 * 10**8, 1), 8 * ms, 10 * ms)
    recorded.add(Work("relu", None, 0, 10**7), 10 * ms, 12 * ms)
    recorded.cuts.update({("value read", Site("/home/a/io.py", 1)): 2, ("fork", Site("/home/ab/io.py", 2)): 1})
    text = io.StringIO()
    show(Console(file=text, width=200, color_system=None), recorded, 20 * ms, 200.0)
    rows = [" ".join(line.split()) for line in text.getvalue().splitlines()]
    expected = [
        "matmul net.py:7 2 6.00 75.0% 50.0 GFLOP/s 25%",
        "relu 1 2.00 25.0% 5.0 GB/s",
        "kernels 3 8.00 40.0%",
        "planning 1 4.00 20.0%",
        "of which compiling 1 2.00 10.0%",
        "Python and the rest 8.00 40.0%",
        "value read a/io.py:1 2",
        "fork ab/io.py:2 1",
    ]
    assert [row for row in rows if row in expected] == expected
    last = chrome_trace(recorded, 1 * ms)["traceEvents"][-1]
    assert (last["name"], last["ts"], last["dur"]) == ("relu", 9000, 2000)
