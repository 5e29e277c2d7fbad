"""Keeps the tests off the user's kernel cache, and independent of the order they run in."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import tempfile
import textwrap

import numpy as np
import pytest


def pytest_configure(config):
    # xdist workers and subprocesses inherit the variable, so they all share one cache.
    if "PROA_CACHE_DIR" not in os.environ:
        folder = os.environ["PROA_CACHE_DIR"] = tempfile.mkdtemp(prefix="proa-test-cache-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


@pytest.fixture(autouse=True, scope="session")
def _compiled_recorder():
    """As in a long run. Left to itself, it would begin in the midst of some test."""
    import proa._engine.backends.cpu.plan  # noqa: F401
    from proa._engine.backends.cpu.python import twins

    twins.install(waits=True)


@pytest.fixture(autouse=True)
def _seeded():
    import proa  # only once the cache is chosen

    np.random.seed(0)
    proa.seed(0)


class Project:
    """A folder of the user's, in which commands run as real processes."""

    python = sys.executable
    proa = os.path.join(sysconfig.get_path("scripts"), "proa")

    def __init__(self, folder):
        self.folder = folder.resolve()

    def write(self, name, source):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(source).lstrip("\n"), encoding="utf-8")
        return path

    def run(self, *command, stdin="", **variables):
        env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "FORCE_COLOR")}
        return subprocess.run(
            command, cwd=self.folder, env=env | variables, input=stdin, capture_output=True, text=True, timeout=600
        )

    def output(self, *command, **variables):
        result = self.run(*command, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
def usual_ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
    yield
    signal.signal(signal.SIGINT, before)
