"""`import paddle` gives proa. Each case is a process of its own, since the aliases cannot be taken back."""

import multiprocessing
import os
import venv

import pytest


def test_aliases_are_the_same_modules(project):
    source = """
        import importlib.util, os, pickle, sys
        import proa.compat
        proa.compat.install()
        before = list(sys.meta_path), os.environ["PYTHONPATH"]
        proa.compat.install()
        assert before == (sys.meta_path, os.environ["PYTHONPATH"])

        assert importlib.util.find_spec("paddle").origin == proa.__file__
        assert importlib.util.find_spec("paddle.static").submodule_search_locations
        import paddle.nn.functional as F
        from paddle.nn import Linear
        from paddle import optimizer
        import paddle.nn._conv, paddle
        proa.compat.install()
        assert (paddle, F, Linear, optimizer) == (proa, proa.nn.functional, proa.nn.Linear, proa.optimizer)
        for name, module in list(sys.modules.items()):
            if name.partition(".")[0] in ("paddle", "proa"):
                real = name.replace("paddle", "proa", name.startswith("paddle"))
                assert module is sys.modules[real] and module.__name__ == module.__spec__.name == real, name

        assert pickle.loads(b"cpaddle.nn\\nLinear\\n.") is Linear
        assert pickle.loads(pickle.dumps(paddle.float32)) is proa.float32
        assert paddle.__version__ == paddle.version.full_version and paddle.version.major == "3"

        assert importlib.util.find_spec("paddle.absent") is None
        assert importlib.util.find_spec("paddle_absent") is None
        for statement in ("import paddle.absent", "from paddle.nn.absent.deeper import x", "from paddle import absent"):
            try:
                exec(statement)
            except ImportError as error:
                print(type(error).__name__, error)
    """
    project.write("main.py", source)
    first, second, third = project.output(project.python, "main.py").splitlines()
    assert first == "ModuleNotFoundError No module named 'paddle.absent': proa does not provide it."
    assert second == "ModuleNotFoundError No module named 'paddle.nn.absent': proa does not provide it."
    assert third.startswith("ImportError cannot import name 'absent' from 'proa'")


def test_a_real_paddle_is_left_alone_until_asked(project):
    project.write("paddle/__init__.py", "")
    project.write("main.py", "import proa.compat, paddle; print(paddle.__name__); proa.compat.install()")
    result = project.run(project.python, "main.py")
    assert result.stdout == "paddle\n"
    assert "RuntimeError: proa cannot stand in for paddle, which is already imported" in result.stderr
    project.write("main.py", "import paddle; print(paddle.__name__)")
    assert project.output(project.proa, "run", "main.py") == "proa\n"


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_multiprocessing(project, method):
    source = f"""
        import multiprocessing
        import paddle

        def work(x):
            return paddle.__name__, float(paddle.to_tensor([x, 1.0]).sum())

        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool(1) as pool:
                print(pool.apply_async(work, [2.0]).get(120))
    """
    project.write("main.py", source)
    assert project.output(project.proa, "run", "main.py") == "('proa', 3.0)\n"


SPAWN = "import subprocess, sys; sys.exit(subprocess.run(sys.argv[1:]).returncode)"


def test_grandchildren_import_proa_only_with_paddle(project):
    project.write("spawn.py", SPAWN)
    project.write("child.py", "import sys; print('proa' in sys.modules); import paddle; print(paddle.__name__)")
    command = [project.proa, "run", "spawn.py", project.python, "spawn.py", project.python, "child.py"]
    assert project.output(*command) == "False\nproa\n"


def test_a_child_can_run_a_module_by_its_alias(project):
    project.write("spawn.py", SPAWN)
    output = project.output(project.proa, "run", "spawn.py", project.python, "-m", "paddle", "--version")
    assert output.startswith("proa ")


def test_the_users_sitecustomize_still_runs(project):
    site = project.write("site/sitecustomize.py", "print('customized'); mine = True").parent
    project.write("spawn.py", SPAWN)
    project.write("child.py", "import paddle, sitecustomize, sys; print(sitecustomize.mine, sys.path[1])")
    output = project.output(project.proa, "run", "spawn.py", project.python, "child.py", PYTHONPATH=str(site))
    assert output == f"customized\ncustomized\nTrue {site}\n"


def test_a_python_without_proa_keeps_its_own_paddle(project):
    venv.create(project.folder / "other", symlinks=True)
    project.write("spawn.py", SPAWN)
    project.write("work/paddle/__init__.py", "")
    project.write("work/proa/README.md", "A folder of this name is not the package.")
    project.write("work/child.py", "import paddle; print(paddle.__name__)")
    result = project.run(project.proa, "run", "spawn.py", os.path.join("other", "bin", "python"), "work/child.py")
    assert (result.stdout, result.stderr) == ("paddle\n", "")
