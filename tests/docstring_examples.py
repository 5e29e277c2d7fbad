"""Runs the `>>>` examples of one dialect, each in an empty folder: `python docstring_examples.py DIALECT`.

They are found in the source, so those in tables count too. Each starts with the names of its dialect's prelude, and
with the public names of its own module.
"""

import ast
import builtins
import contextlib
import doctest
import importlib
import sys
import tempfile
from pathlib import Path

import proa
import proa.compat

ROOT = Path(proa.__file__).parent
PRELUDES = {
    "paddle": "import paddle.nn.functional as F; from paddle import nn",
    "fluid": "import paddle.fluid as fluid",
    "mindspore": "import mindspore, mindspore as ms; from mindspore import Tensor, nn, ops",
}


def examples_of(dialect):
    for path in sorted(ROOT.rglob("*.py")):
        parts, source = path.relative_to(ROOT.parent).with_suffix("").parts, path.read_text(encoding="utf-8")
        if ">>> " in source and dialect == next((part for part in parts if part in PRELUDES), "paddle"):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and ">>> " in node.value:
                    yield ".".join(parts).removesuffix(".__init__"), path, node


def main(dialect):
    proa.compat.install()
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for name, path, node in examples_of(dialect):
        module = importlib.import_module(name)
        names = {key: getattr(module, key) for key in getattr(module, "__all__", ()) if not hasattr(builtins, key)}
        exec(f"import numpy as np, paddle, proa; {PRELUDES[dialect]}", names)
        (proa.enable_static if dialect == "fluid" else proa.disable_static)()
        proa.seed(0)
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            proa.static.program_guard(proa.static.Program(), proa.static.Program()),
            proa.static.scope_guard(proa.static.Scope()),
            proa.utils.unique_name.guard(),
        ):
            runner.run(doctest.DocTestParser().get_doctest(node.value, names, name, str(path), node.lineno - 1))
    print(runner.tries)
    return 1 if runner.failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
