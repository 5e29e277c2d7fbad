"""The limits that Linux sets on this process through its control group, and through each group around that."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

_MEMBERSHIP, _ROOT = "/proc/self/cgroup", "/sys/fs/cgroup"


def _text(*path: str) -> str:
    with open(os.path.join(*path)) as file:  # `pathlib` would add a tenth to the time of `import proa`.
        return file.read()


def _folders(controller: str) -> Iterator[str]:
    """Inside a container the top is the process's own group, and the folders that its path names may not exist."""
    with contextlib.suppress(OSError, ValueError):
        for line in _text(_MEMBERSHIP).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top, own = os.path.join(_ROOT, controller if controllers else ""), path.strip("/").split("/")
                yield from (os.path.join(top, *own[:depth]) for depth in range(len(own), -1, -1))


def limits(controller: str, *versions: str) -> Iterator[list[int]]:
    """The numbers of each group that sets a limit. Each of `versions` names the files that hold them in one version."""
    for folder in _folders(controller):
        for files in versions:
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                numbers = [int(word) for name in files.split() for word in _text(folder, name).split()]
                if numbers and numbers[0] > 0:
                    yield numbers
