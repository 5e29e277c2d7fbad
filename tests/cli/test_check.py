"""`proa check`. The projects here use only `paddle`, so that it can run in this process."""

import json
import os
import textwrap

import pytest

from proa._cli import main

MISSING = "paddle.nn.Absent is missing"
CASES = {
    "attribute chain": ("import paddle\npaddle.nn.Absent.deeper()", [f"2: {MISSING}"]),
    "import alias": ("import paddle.nn as n\n\nclass A(n.Absent): pass", [f"3: {MISSING}"]),
    "from import": ("from paddle.nn import (Linear,\n    Absent as B)\nB()", [f"2: {MISSING}", f"3: {MISSING}"]),
    "module": ("import paddle.absent.deeper", ["1: paddle.absent is missing"]),
    "not a module": ("import paddle.concat", ["1: paddle.concat is not a module"]),
    "deep path": ("from paddle.hapi.dynamic_flops import count_io_info", []),
    "star import": ("from paddle.nn import *\ndef f(x): return Linear(x, len(x)), Absent", [f"2: {MISSING}"]),
    "foreign star": ("from paddle.nn import *\nfrom mine import *\nAbsent", []),
    "assigned alias": ("import paddle\nn = paddle.nn\nn.Absent\nn = 1\nn.real", [f"3: {MISSING}"]),
    "imported later": ("def f(): nn.Absent\nfrom paddle import nn", [f"1: {MISSING}"]),
    "shadowed": ("from paddle import nn\ndef f(nn): nn.x\n[nn.y for nn in ()]\nlambda nn: nn.z", []),
    "local import": ("def f():\n import paddle.nn as nn\ndef g():\n import torch.nn as nn\n nn.Module", []),
    "class scope": ("from paddle import nn\nclass A:\n nn = 1\n def f(self): nn.Absent", [f"4: {MISSING}"]),
    "fallback": ("try:\n from paddle import nn\nexcept ImportError:\n nn = None\nnn.Absent", [f"5: {MISSING}"]),
    "assigned in a branch": ("from paddle import nn\nif f():\n nn = f()\n nn.mine\nnn.Absent", [f"5: {MISSING}"]),
    "other import in its place": (
        "try:\n from paddle.nn import Absent\nexcept ImportError:\n from paddle.nn import Linear as Absent",
        [],
    ),
    "no import in its place": (
        "try:\n from paddle.nn import Absent\nexcept ImportError:\n from paddle.nn import Absent",
        [f"{line}: {MISSING} (under try or hasattr, so the program may do without it)" for line in (2, 4)],
    ),
    "relative": ("from .paddle import absent\nimport paddleseg.absent", []),
    "patched": ("import paddle\npaddle.Tensor.mine = 1\npaddle.Tensor.mine", []),
    "other spellings": ("import paddle\npaddle.concat([], dim=1, name='a')\npaddle.zeros(size=[1], device='cpu')", []),
    "keyword": (
        "import paddle\npaddle.nn.Linear(1, 2, act='relu', **more)\npaddle.concat([], along=1)",
        ["2: paddle.nn.Linear does not take the keyword 'act'", "3: paddle.concat does not take the keyword 'along'"],
    ),
    "member of an object": (
        "import paddle\nnet = paddle.nn.Linear(1, 2)\nnet.weight, net.absent()",
        ["3: paddle.nn.Linear.absent is missing"],
    ),
    "member of a tensor": (
        "import paddle\nx = paddle.zeros([1])\nx.sum().absent",
        ["3: paddle.Tensor.absent is missing"],
    ),
    "object of two kinds": ("import paddle\nx = 1\nif f(): x = paddle.zeros([1])\nx.absent", []),
    "only raises": (
        "from paddle.sysconfig import get_lib",
        ["1: paddle.sysconfig.get_lib is not available: it has no C++ libraries."],
    ),
    "guarded": (
        "import paddle\nif hasattr(paddle.nn, 'Absent'): paddle.nn.Absent",
        [f"2: {MISSING} (under try or hasattr, so the program may do without it)"],
    ),
}


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(files, *paths, whole=False):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        status = main(["check", *(paths or ["."])])
        printed = capsys.readouterr()
        lines = (printed.out + printed.err).splitlines()
        return status, lines if whole else [line for line in lines if not line.startswith(("Stops ", "Not seen"))]

    return run


@pytest.mark.parametrize(("source", "expected"), CASES.values(), ids=CASES)
def test_names(check, source, expected):
    status, lines = check({"a.py": source + "\nraise SystemExit(7)"})
    assert lines[:-1] == [f"a.py:{line}" for line in expected]
    assert status == bool(expected)


def test_files_that_cannot_be_read_do_not_stop_it(check):
    use = "import paddle\npaddle.nn.Absent  # 模型\n"
    files = {
        "old.py": "x = 1\nprint 'x'", "latin.py": b"x = '\xe9'", "wide.py": use.encode("utf-16"), "bad.ipynb": "{",
        "sub/bom.py": use.replace("\n", "\r\n").encode("utf-8-sig"),
        "sub/gbk.py": f"# coding: gbk\n{use}".encode("gbk"),
        ".git/a.py": use, "env/pyvenv.cfg": "", "env/a.py": use, "notes.txt": use,
    }  # fmt: skip
    status, lines = check(files)
    assert [line.partition(":")[0] for line in lines[:4]] == ["bad.ipynb", "latin.py", "old.py", "wide.py"]
    assert lines[1].endswith("save it as UTF-8") and lines[2].startswith("old.py:2: not read: it looks like Python 2")
    assert lines[4:6] == [f"sub{os.sep}bom.py:2: {MISSING}", f"sub{os.sep}gbk.py:3: {MISSING}"]
    assert lines[6:] == ["Found 2 names in 2 files; proa lacks 1, in 2 places. 4 files or cells could not be read."]
    assert status == 1


def test_notebook(check):
    cells = [
        ("code", "!pip install x\nimport paddle.nn as nn\n%matplotlib inline"), ("markdown", "nn.Other"),
        ("code", "%%bash\nls -l /"), ("code", "%%time\nif 1:\n    files = !ls\n    %time nn.Absent()\nnn.Linear?"),
    ]  # fmt: skip
    notebook = {"cells": [{"cell_type": kind, "source": text.splitlines(True)} for kind, text in cells]}
    status, lines = check({"a.ipynb": json.dumps(notebook)})
    assert (status, lines[:-1]) == (1, [f"a.ipynb:cell 4:4: {MISSING}"])


def test_nothing_to_read_is_not_a_pass(check):
    assert check({}, "absent") == (2, ["proa check: absent does not exist."])
    assert check({"a.txt": ""}) == (2, ["proa check: no Python file or notebook could be read in .."])


def test_the_other_dialects(project):
    source = """
        import paddle.fluid as fluid, mindspore.nn as nn, paddle
        fluid.layers.fc(input=1, size=2), fluid.layers.absent, nn.Cell, nn.Absent
        paddle.nn.functional.linear(1, 2, absent=3)
    """
    project.write("a.py", textwrap.dedent(source))
    result = project.run(project.proa, "check", "a.py")
    assert [line for line in result.stdout.splitlines() if line.startswith("a.py")] == [
        "a.py:2: mindspore.nn.Absent is missing",
        "a.py:2: paddle.fluid.layers.absent is missing",
        "a.py:3: paddle.nn.functional.linear does not take the keyword 'absent'",
    ]
    assert result.returncode == 1


def test_a_constant_argument_that_is_refused(check):
    status, lines = check({"a.py": "import paddle\npaddle.metric.Auc(curve='PR')\npaddle.metric.Auc(curve=given)"})
    assert (status, len(lines)) == (1, 2)
    assert lines[0].startswith("a.py:2: paddle.metric.Auc refuses these arguments:") and "ROC" in lines[0]


def test_it_follows_imports_into_installed_packages(check, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    files = {
        "job/train.py": "import kit, helper",
        "job/helper.py": "import paddle\ndef f(): paddle.late",
        "job/unused.py": "import paddle\npaddle.unused",
        "site-packages/kit/__init__.py": "from . import models",
        "site-packages/kit/models.py": "from paddle import early\nimport paddle\ndef f(): paddle.perhaps()",
    }
    status, lines = check(files, "job/train.py", whole=True)
    assert status == 1
    assert [line.rpartition(os.sep)[2] for line in lines[:6]] == [
        "Stops an import:",
        "models.py:1: paddle.early is missing",
        "Stops the program if the line runs:",
        "helper.py:2: paddle.late is missing",
        "In installed packages, if the line runs:",
        "kit: paddle.perhaps. --all lists the lines.",
    ]
    assert lines[6].startswith("Not seen: ")
    assert check({}, "job/train.py", "--all")[1][-2].endswith("models.py:3: paddle.perhaps is missing")
