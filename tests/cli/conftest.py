import os
import subprocess
import sys
import sysconfig
import textwrap

import pytest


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
