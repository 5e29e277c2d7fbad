"""The release of each framework that a program expects, where releases disagree and the name called cannot tell."""

import os
import re

from proa._ir.settings import SettingError

VARIABLE = "PROA_AS"  # which `proa run --as` sets, so that child processes agree

Release = tuple[int, int, int]

_OLDEST = {"paddle": (1, 0, 0), "mindspore": (0, 1, 0)}
_NEWEST = {"paddle": (3, 3, 1), "mindspore": (2, 10, 0)}


def parse(text: str) -> dict[str, Release]:
    """The releases in a text such as "paddle==2.4,mindspore==2.0.0"."""
    releases = {}
    for item in filter(None, map(str.strip, text.split(","))):
        match = re.fullmatch(
            r"(paddle|mindspore)(?:(?<=paddle)paddle)?\s*==\s*(\d+)\.(\d+)(?:\.(\d+))?", item, re.ASCII
        )
        if match is None:
            raise ValueError(f"{item!r} is not a release; write it like paddle==2.4 or mindspore==2.0.")
        name, release = match[1], (int(match[2]), int(match[3]), int(match[4] or 0))
        if not _OLDEST[name][:2] <= release[:2] <= _NEWEST[name][:2]:
            oldest, newest = (".".join(map(str, limit[name][:2])) for limit in (_OLDEST, _NEWEST))
            raise ValueError(f"{item!r} is not a release that proa follows; choose from {oldest} to {newest}.")
        releases[name] = release
    return releases


try:
    _stated = parse(os.environ.get(VARIABLE, ""))
except ValueError as error:
    raise SettingError(f"{VARIABLE}: {error}") from None
_assumed = dict(_NEWEST)


def of(framework: str) -> Release:
    """The release to follow. Ask each time: importing `paddle.fluid` can change the answer."""
    return _stated.get(framework) or _assumed[framework]


def is_stated(framework: str) -> bool:
    return framework in _stated


def state(text: str) -> None:
    """Follow the releases in `text`, here and in child processes."""
    _stated.update(parse(text))
    os.environ[VARIABLE] = ",".join(f"{name}=={'.'.join(map(str, release))}" for name, release in _stated.items())


def assume(framework: str, release: Release) -> None:
    """Follow `release`, unless the user has stated one."""
    _assumed[framework] = release
