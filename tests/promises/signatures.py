"""The public signatures of the latest release, and the ways in which today's could break a program written for it.

`python signatures.py` prints the breaks. With `--write` it records today's signatures, which is for a release only.
"""

import enum
import inspect
import re
import sys
from pathlib import Path
from types import ModuleType

from proa._cli.check import lookup
from proa._lib.paths import View

RECORD = Path(__file__).with_name("signatures.txt")
DIALECTS = ("paddle", "paddle.fluid", "mindspore")  # in this order, since importing fluid adds to Paddle's names


def _default(parameter):
    if parameter.default is parameter.empty:
        return ""
    text = repr(parameter.default).replace(" ", "")
    return "=" + (text if len(text) < 40 and not re.search(r"[<{].", text.replace("{}", "")) else "...")


def parameters_of(item):
    """Words such as `x`, `axis=-1`, `*args`, `:keyword_only=1`, `/positional_only` and `**options`."""
    if not callable(item) or isinstance(item, enum.EnumType) or (found := lookup.signature(item)) is None:
        return None
    marks = {0: "/", 1: "", 2: "*", 3: ":", 4: "**"}
    return [f"{marks[each.kind]}{each.name}{_default(each)}" for each in found.parameters.values()]


def _public_members(kind):
    own = [base for base in kind.__mro__ if base is kind or base.__name__.startswith("_")]
    return sorted({name for base in own for name in vars(base) if name[0] != "_"})


def _names(path, module, seen):
    seen[id(module)] = module
    items = {name: getattr(module, name) for name in sorted(set(getattr(module, "__all__", ())))}
    for name, item in items.items():
        if lookup.find(f"{path}.{name}").lack:
            continue
        yield f"{path}.{name}", item
        if isinstance(item, type) and id(item) not in seen:
            seen[id(item)] = item
            yield from ((f"{path}.{name}.{key}", getattr(item, key, None)) for key in _public_members(item))
    for name, item in items.items():
        is_own = isinstance(item, ModuleType) and item.__name__.startswith(f"{module.__name__}.")
        if is_own and id(item) not in seen and not isinstance(item, View):
            yield from _names(f"{path}.{name}", item, seen)


def record():
    for dialect in DIALECTS:
        for name, item in _names(dialect, lookup.find(dialect, True).value, {}):
            words = parameters_of(item)
            yield name if words is None else f"{name} ( {' '.join(words)}".rstrip()


def _parsed(words):
    return [re.fullmatch(r"([*:/]*)(\w+)(=.*)?", word).groups() for word in words]


def incompatibility(old, new):
    """Why some call that fits the words `old` does not mean the same under `new`, or None."""
    old, new = _parsed(old), _parsed(new)
    marks = {mark for mark, _, _ in new}
    positional = [each for each in new if each[0] in ("", "/")]
    named = {each[1]: each for each in new if each[0] in ("", ":")}
    matched = set()
    for place, (mark, name, default) in enumerate(old):
        if mark in ("*", "**"):
            if mark not in marks:
                return f"{mark}{name} is gone"
            continue
        now = named.get(name) if mark == ":" else positional[place] if place < len(positional) else None
        if now is None:
            if not {"": {"*", "**"}, "/": {"*"}, ":": {"**"}}[mark] <= marks:
                return f"{name} is gone"
        elif mark == "" and now[:2] != ("", name):
            return f"{name} has become {now[0]}{now[1]}"
        elif default and default != now[2]:
            return f"the default of {name} has changed"
        matched.add(now)
    required = [each[1] for each in new if each not in matched and "*" not in each[0] and not each[2]]
    return f"{required[0]} is new and has no default" if required else None


def _resolved(name):
    owner, _, last = name.rpartition(".")
    if isinstance(kind := lookup.find(owner).value, type):
        is_there = inspect.getattr_static(kind, last, lookup) is not lookup
        return lookup.Found(name, getattr(kind, last, None), None if is_there else "is missing")
    return lookup.find(name)


def breaks(lines):
    for line in lines:
        name, *words = line.split()
        if (found := _resolved(name)).lack:
            yield f"{name} {found.lack}"
        elif words and (now := parameters_of(found.value)) is not None and (why := incompatibility(words[1:], now)):
            yield f"{name}: {why}"
        elif words and not callable(found.value):
            yield f"{name} cannot be called"


if __name__ == "__main__":
    if sys.argv[1:] == ["--write"]:
        RECORD.write_text("\n".join(record()) + "\n", "utf-8")
    else:
        print(*breaks(RECORD.read_text("utf-8").splitlines()), sep="\n", end="")
