"""The release that a program gets when none is stated."""

import pytest

from proa._engine import release
from proa.compat.hook import choice, sources

FLUID, PADDLE = "import paddle.fluid as fluid\n", "import paddle\n"
BOTH = PADDLE + FLUID
OLD, HELPED, NEW = ("1.8.5", "names"), ("2.4.0", "names"), ("3.3.1", "names")
REPORT = "print(paddle.__version__, paddle.in_dynamic_mode())\n"


@pytest.fixture
def chosen(project, monkeypatch):
    """What a command would be run as."""
    monkeypatch.setattr(release, "_chosen", dict(release.NEWEST))
    monkeypatch.setattr(release, "_grounds", {})
    monkeypatch.setattr(choice, "has_looked", False)
    monkeypatch.setenv(release.CHOSEN, "")
    monkeypatch.chdir(project.folder)

    def choose(target="main.py", *arguments, is_module=False, framework="paddle"):
        choice.before_start(*sources.of_program(target, arguments, is_module))
        return release.text_of(release.of(framework)), release._grounds.get(framework)

    return choose


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (PADDLE + "paddle.batch(paddle.dataset.mnist.train(), 2)", ("3.3.1", None)),
        (PADDLE + "paddle.nn.ReLU()  # import paddle.fluid\n'''\nimport paddle.fluid\n'''", NEW),
        (PADDLE + "try:\n    from paddle.fluid import core\nexcept ImportError:\n    pass\npaddle.ones([1])", NEW),
        (BOTH + "paddle.batch(reader, 2); fluid.data('x', [1])", OLD),
        (PADDLE + "paddle.fluid.layers.fc(x, 1)", OLD),
        ("from paddle import (\n    batch,\n    fluid,\n)", OLD),
        ("from proa.compat import fluid", OLD),
        ("try:\n    import paddle.fluid as F\nexcept ImportError:\n    exit()\nF.data('x')", OLD),
        (BOTH + "if args.use_xpu:\n    paddle.enable_static()\nfluid.data('x')", OLD),
        (BOTH + "if hasattr(paddle, 'enable_static'):\n    paddle.enable_static()\nfluid.data('x')", OLD),
        (BOTH + "paddle.manual_seed(1); paddle.nn.ReLU()", ("1.8.5", "certain")),
        (BOTH + "with fluid.dygraph.guard():\n    paddle.nn.Linear(1, 1)", HELPED),
        ("from paddle import nn\nfrom paddle.fluid.param_attr import ParamAttr", HELPED),
        (BOTH + "fluid.optimizer.SGD(); paddle.ones([1]).backward()", HELPED),
        (BOTH + "with fluid.dygraph.guard():\n    fluid.optimizer.SGD(); paddle.nn.ReLU()", ("2.4.0", "mixed")),
        (BOTH + "paddle.enable_static(); fluid.data('x')", ("2.4.0", "mixed")),
        (BOTH + "paddle.nn.ReLU()(fluid.data('x'))", ("1.8.5", "mixed")),
    ],
)
def test_the_names_decide(project, chosen, capsys, source, expected):
    project.write("main.py", source)
    assert chosen() == expected
    said = capsys.readouterr().err.splitlines()
    assert [f"paddle=={expected[0]}" in line for line in said] == [True] * (expected[0] != "3.3.1")


@pytest.mark.parametrize(
    ("requirement", "source", "expected"),
    [
        ("paddlepaddle-gpu==2.2.1.post112", PADDLE + "paddle.nn", ("2.2.1", "certain")),
        ("paddlepaddle>=2.1,<2.5", PADDLE + "paddle.nn", ("2.4.0", "certain")),
        ("paddlepaddle<3", PADDLE, ("2.6.2", "certain")),
        ("paddlepaddle>=2.1", PADDLE + "paddle.nn", NEW),
        ("# paddlepaddle==2.1\npaddlepaddle==0.0.0", PADDLE + "paddle.nn", NEW),
        ("paddlepaddle==1.8.5", PADDLE + "paddle.nn", NEW),
        ("paddlepaddle==2.3.0", FLUID + "fluid.data('x')", OLD),
        ("paddlepaddle>=1.6", FLUID, OLD),
        ("paddlepaddle~=2.1.0", FLUID + "fluid.dygraph.guard()", ("2.1.0", "certain")),
        ("paddlepaddle==2.0.0b0", BOTH + "paddle.nn, fluid.optimizer.SGD", ("1.8.5", "certain")),
        ("paddlepaddle>=2.0", BOTH + "paddle.nn, fluid.optimizer.SGD", ("2.4.0", "certain")),
        ("mindspore_gpu == 1.10.*", "import mindspore", ("1.10.0", "certain")),
        ("mindspore>=1.8", "import mindspore", ("2.10.0", None)),
    ],
)
def test_requirements_decide_among_what_the_source_allows(project, chosen, requirement, source, expected):
    project.write("requirements.txt", f"numpy==1.19\n{requirement}\n")
    project.write("tools/main.py", source)
    assert chosen("tools/main.py", framework="mindspore" if "mindspore" in source else "paddle") == expected


def test_requirements_above_the_repository_are_not_its_own(project, chosen):
    project.write("requirements.txt", "paddlepaddle==2.1.0")
    project.write("clone/.git/HEAD", "")
    project.write("clone/main.py", PADDLE + "paddle.nn")
    assert chosen("clone/main.py") == NEW


@pytest.mark.parametrize(
    "command", [["tools/train.py"], ["-m", "net.model"], ["-m", "pytest"], ["wrapper.py", "tools/train.py"]], ids=str
)
def test_only_imported_modules_are_read(project, chosen, command):
    project.write("tools/train.py", "import sys; sys.path.append('..')\ndef main():\n    from net import model")
    project.write("net/model.py", "from . import model\nfrom .parts.head import *")
    project.write("net/parts/head.py", FLUID + "raise SystemExit")
    project.write("net/unused.py", PADDLE + "paddle.nn")
    project.write("tests/test_net.py", "import net.model")
    project.write("wrapper.py", "import runpy")
    assert chosen(*command[command[0] == "-m" :], is_module=command[0] == "-m") == OLD


@pytest.mark.parametrize("start", ["", "import proa.compat; proa.compat.install()\n"], ids=["run", "install"])
def test_the_choice_comes_before_the_program_and_reaches_children(project, start):
    child = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {FLUID + PADDLE + REPORT!r}])\n"
    project.write("main.py", start + PADDLE + REPORT + FLUID + child)
    result = project.run(*([project.python] if start else [project.proa, "run"]), "main.py", PYTHONUNBUFFERED="1")
    assert (result.stdout, len(result.stderr.splitlines())) == ("2.4.0 True\n" * 2, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_without_proa_run_the_order_does_not_matter(project, order):
    code = "\n".join(["import proa", *["proa.nn.ReLU()", "from proa.compat import fluid"][::order]])
    assert project.output(project.python, "-c", code + "\nprint(proa.ones([2]).sum().numpy().tolist())") == "2.0\n"


def test_importing_fluid_leaves_the_mode_that_a_program_chose(project):
    project.write("main.py", PADDLE + "paddle.disable_static()\n" + FLUID + REPORT)
    result = project.run(project.proa, "run", "--as", "paddle==1.8", "main.py")
    assert (result.stdout, result.stderr) == ("1.8.0 True\n", "")


def test_errors_say_when_proa_chose_static_mode(project):
    result = project.run(project.python, "-c", "from proa.compat import fluid; fluid.data('x', [1]).numpy()")
    assert "--as paddle==2.4" in result.stderr.splitlines()[-1]


def test_a_notebook_is_read_as_it_grows(project):
    shell = f"""
        from types import SimpleNamespace as Shell
        import proa.compat
        In, before = [], []
        def get_ipython():
            return Shell(events=Shell(register=lambda event, function: before.append(function)))
        del __file__
        proa.compat.install()
        for cell in {[BOTH, "paddle.nn.ReLU()"]!r}:
            [function(Shell(raw_cell=cell)) for function in before]
            In.append(cell)
            exec(cell + {chr(10) + REPORT!r})
    """
    project.write("shell.py", shell)
    assert project.output(project.python, "shell.py") == "1.8.5 False\n3.3.1 True\n"
