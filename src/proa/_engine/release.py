"""The release of each framework that a program expects, where releases disagree and the name called cannot tell."""

import os
import re
from collections.abc import Callable
from typing import Literal

from proa._engine.ir.hot import hot
from proa._engine.ir.settings import SettingError

VARIABLE = "PROA_AS"  # which `proa run --as` sets, so that child processes agree
CHOSEN = "PROA_CHOSEN"  # the same for what proa chose, such as "mixed:paddle==2.4.0"

Release = tuple[int, int, int]
# Why one was chosen: the project says which, the names that it uses fit it, or they are of both fluid and Paddle 2.
Ground = Literal["certain", "names", "mixed"]

OLDEST = {"paddle": (1, 0, 0), "mindspore": (0, 1, 0)}
NEWEST = {"paddle": (3, 3, 1), "mindspore": (2, 10, 0)}
FLUID = (1, 8, 5)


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
        if not OLDEST[name][:2] <= release[:2] <= NEWEST[name][:2]:
            oldest, newest = (".".join(map(str, limit[name][:2])) for limit in (OLDEST, NEWEST))
            raise ValueError(f"{item!r} is not a release that proa follows; choose from {oldest} to {newest}.")
        releases[name] = release
    return releases


def text_of(release: Release) -> str:
    return ".".join(map(str, release))


def _inherited(variable: str) -> dict[str, Release]:
    try:
        return parse(re.sub(r"\w+:", "", os.environ.get(variable, "")))
    except ValueError as error:
        raise SettingError(f"{variable}: {error}") from None


_stated = _inherited(VARIABLE)
_chosen = NEWEST | _inherited(CHOSEN)
_grounds: dict[str, str] = {name: ground for ground, name in re.findall(r"(\w+):(\w+)", os.environ.get(CHOSEN, ""))}
on_change: list[Callable[[], None]] = []  # for whoever caches what depends on a release


def _changed() -> None:
    for listener in on_change:
        listener()


@hot
def of(framework: str) -> Release:
    """The release to follow. Ask each time: proa is imported before it is chosen."""
    return _stated.get(framework) or _chosen[framework]


def is_stated(framework: str) -> bool:
    return framework in _stated


def is_known(framework: str) -> bool:
    return framework in _stated or framework in _grounds


def is_certain(framework: str) -> bool:
    return framework in _stated or _grounds.get(framework) == "certain"


def is_mixed() -> bool:
    """Whether the program may be for Paddle 1.x as well as for 2.x."""
    return _grounds.get("paddle") == "mixed" and "paddle" not in _stated


@hot
def may_be_fluid() -> bool:
    return of("paddle")[0] < 2 or is_mixed()


def ambiguity(difference: str) -> RuntimeError:
    return RuntimeError(
        f"{difference}. This program uses names of both, so say which it was written for: `proa run --as paddle==1.8` "
        "(also for the 2.0 beta) or `proa run --as paddle==2.4`. In a notebook, pass that to proa.compat.install."
    )


def refuse_if_mixed(difference: str) -> None:
    if is_mixed():
        raise ambiguity(difference)


def state(text: str) -> None:
    """Follow the releases in `text`, here and in child processes."""
    _stated.update(parse(text))
    _changed()
    os.environ[VARIABLE] = ",".join(f"{name}=={text_of(release)}" for name, release in _stated.items())


def choose(framework: str, release: Release, ground: Ground) -> bool:
    """Follow `release` unless one is stated, here and in child processes. Returns whether that changes anything."""
    is_new = (_chosen[framework], _grounds.get(framework)) != (release, ground)
    _chosen[framework], _grounds[framework] = release, ground
    os.environ[CHOSEN] = ",".join(f"{why}:{name}=={text_of(_chosen[name])}" for name, why in _grounds.items())
    if is_new:
        _changed()
    return is_new
