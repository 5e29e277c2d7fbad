"""Chooses the releases to follow from a project's source and requirements, where the user has stated none."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import NamedTuple

from proa._engine import release as _release
from proa._engine.release import FLUID, NEWEST, OLDEST, Ground, Release
from proa._lib.communication import launched
from proa.compat.hook import pins, sources

_FIRST_OF_2, _LAST_OF_1, _WITH_FLUID, _LAST_WITH_FLUID = (2, 0, 0), (1, 99, 99), (2, 4, 0), (2, 5, 99)

_LATER = re.compile(
    r"paddle\.(?!_|(fluid|batch|reader|dataset|distributed|compat|device|distribution|incubate|regularizer|sysconfig"
    r"|utils|version|complex|common_ops_import)\b)\w"
)
_OF_THE_BETA = re.compile(
    r"paddle\.(to_variable|manual_seed|BackwardStrategy|prepare_context|(jit\.)?SaveLoadConfig|\w+Decay)\b"
)
_BUILDS = re.compile(r"paddle\.fluid\.(.*\.)?(data|(Parallel)?Executor|program_guard)$")
_TRAINS = re.compile(r"paddle\.fluid\.(optimizer\.|dygraph\.(nn\.)?(Linear|Conv|Embedding|GRU|LSTM|\w+Norm|PRelu))")
_LEAVES_STATIC = re.compile(r"paddle.*\.(disable_static|enable_dygraph|enable_imperative|(dygraph|base)\.guard)$")

has_looked = False


class Choice(NamedTuple):
    """A release, why it was chosen, and the range that the source does not rule out."""

    release: Release
    ground: Ground
    reason: str
    low: Release
    high: Release


def _by_names(names: set[str], codes: list[str]) -> Choice | None:
    """What the source says of Paddle. None if all that it names is in every release."""

    def has(pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.match, names))

    oldest, newest = OLDEST["paddle"], NEWEST["paddle"]
    if not any(name.startswith("paddle.fluid") for name in names):
        return Choice(newest, "names", "", _FIRST_OF_2, newest) if has(_LATER) else None
    if not has(_LATER):
        needs_static = has(_BUILDS) and not any("enable_static" in code for code in codes)
        high = _LAST_OF_1 if needs_static else _LAST_WITH_FLUID
        return Choice(FLUID, "names", "the source uses paddle.fluid and nothing of Paddle 2", oldest, high)
    if has(_OF_THE_BETA) and "paddle.seed" not in names:  # which took the place of `manual_seed`
        return Choice(FLUID, "certain", "the source uses names of the 2.0 beta", oldest, _LAST_WITH_FLUID)
    starts_dynamic = not has(_LEAVES_STATIC) and any(".backward(" in code for code in codes)
    if starts_dynamic or not (has(_BUILDS) or has(_TRAINS)):
        return Choice(_WITH_FLUID, "names", "the source is for Paddle 2 and uses paddle.fluid", _FIRST_OF_2, newest)
    release = FLUID if has(_BUILDS) and "paddle.enable_static" not in names else _WITH_FLUID
    return Choice(release, "mixed", "the source uses both paddle.fluid and Paddle 2", oldest, _LAST_WITH_FLUID)


def _pinned(framework: str, choice: Choice | None, folder: Path) -> Choice | None:
    """`choice`, brought within the requirements. Those that the source rules out are some other program's."""
    if (pin := pins.find(framework, folder)) is None:
        return choice
    given = choice or Choice(NEWEST[framework], "names", "", OLDEST[framework], NEWEST[framework])
    low, high = max(pin.low, given.low), min(pin.high, given.high)
    release = max(low, min(high, given.release))
    is_certain = framework != "paddle" or pin.high < _FIRST_OF_2 or pin.low >= _FIRST_OF_2
    if low > high or (release == given.release and not (is_certain and given.reason)):
        return choice
    major, minor, patch = release
    if minor == 99:  # the last of a series
        release = {"paddle": {1: FLUID, 2: (2, 6, 2)}, "mindspore": {0: (0, 7, 0), 1: (1, 10, 1)}}[framework][major]
    elif patch == 99:
        release = major, minor, 0
    return given._replace(release=max(release, low), ground="certain", reason=f"of {pin.file}")


def _follow(choices: dict[str, Choice]) -> None:
    said = []
    for framework, choice in choices.items():
        if _release.choose(framework, choice.release, choice.ground) and choice.reason:
            said.append(f"{framework}=={_release.text_of(choice.release)} because {choice.reason}")
    if said and launched.claimed().rank == 0:
        print(f"proa: following {', and '.join(said)}. `proa run --as` chooses otherwise.", file=sys.stderr)


def before_start(codes: list[str], folder: Path) -> None:
    """Choose for a program that has not begun, and say so unless it gets the newest releases."""
    global has_looked
    has_looked = True
    names, choices = set().union(*map(sources.names_in, codes)), {}
    for framework in sorted({name.partition(".")[0] for name in names}):
        if not _release.is_stated(framework):
            by_names = _by_names(names, codes) if framework == "paddle" else None
            if choice := _pinned(framework, by_names, folder):
                choices[framework] = choice
    _follow(choices)


def on_importing_fluid(codes: list[str]) -> None:
    """Choose for a program under way. One for Paddle 2 keeps the release that it has had so far."""
    names = {"paddle.fluid"}.union(*map(sources.names_in, codes))
    choice = _by_names(names, codes)
    assert choice is not None
    if choice.release == FLUID and _release.is_known("paddle") and _release.of("paddle") != FLUID:
        choice = choice._replace(release=_WITH_FLUID, ground="mixed", reason="")  # too late: cells have run as Paddle 2
    if choice.release != FLUID:
        choice = choice._replace(release=NEWEST["paddle"], reason=choice.reason * (choice.ground == "mixed"))
    _follow({"paddle": choice})
