"""The limits that Linux sets on this process through its control group, and through each group around that."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _folders(controller: str) -> Iterator[Path]:
    """Inside a container the top is the process's own group, and the folders that its path names may not exist."""
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top, own = _ROOT / controller if controllers else _ROOT, Path(path.lstrip("/"))
                yield from (top / group for group in (own, *own.parents))


def limits(controller: str, *versions: str) -> Iterator[list[int]]:
    """The numbers of each group that sets a limit. Each of `versions` names the files that hold them in one version."""
    for folder in _folders(controller):
        for files in versions:
            with contextlib.suppress(OSError, ValueError):  # "max" is no limit
                numbers = [int(word) for name in files.split() for word in (folder / name).read_text().split()]
                if numbers and numbers[0] > 0:
                    yield numbers
