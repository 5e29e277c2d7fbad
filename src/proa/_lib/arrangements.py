"""Paddle's statements that turn one set of named tensors into another, such as `q.weight^T, k.weight^T -> qk, axis=1`.

Several names on the left are joined, and several on the right take equal parts. `_` drops a tensor, or leaves one as it
is. `$LAYER_ID` and `$EXPERT_ID` stand for each number that a name has there. Nothing is computed until it is asked for.
"""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.primitives.movement import concat, take_slice, transpose
from proa._engine.core.tensor import Tensor
from proa._engine.ir.dtypes import as_dtype
from proa._engine.ir.errors import ShapeError

Lazy = Callable[[], Tensor]

_NAME = re.compile(r"(?:[\w.@/-]|\$(?:LAYER|EXPERT)_ID\b)+(\^T)?")
_NUMBER = re.compile(r"\$(?:LAYER|EXPERT)_ID")
_FUSIONS = "fused_qkv", "fused_qkv_old", "fused_ffn"
_SETTINGS = {*_FUSIONS, "axis", "dtype", "src_dtype", "dst_dtype", "permute", "num_heads", "num_key_value_groups"}


class _Statement(NamedTuple):
    left: list[str]
    right: list[str]
    settings: dict[str, str]


def _parsed(text: str) -> _Statement:
    left, right = (
        [item.strip() for item in re.findall(r"(?:'[^']*'|\"[^\"]*\"|[^,])+", side)]
        for side in text.partition("->")[::2]
    )
    settings = dict((item + "=").replace(" ", "").split("=")[:2] for item in right if "=" in item or item in _FUSIONS)
    right = [item for item in right if "=" not in item and item not in _FUSIONS]
    if not (left and right and all(map(_NAME.fullmatch, left + right)) and settings.keys() <= _SETTINGS):
        raise NotImplementedError(f"This statement of an aoa_config is not supported: {text!r:.300}")
    return _Statement(left, right, {key: value.strip("'\"") for key, value in settings.items()})


def _reversed(statement: _Statement) -> _Statement:
    settings = dict(statement.settings)
    if "permute" in settings and (order := json.loads(settings["permute"])):
        settings["permute"] = str([order.index(axis) for axis in range(len(order))])
    if "src_dtype" in settings:
        settings["dst_dtype"] = settings["src_dtype"]
    return _Statement(statement.right, statement.left, settings)


def _numbered(name: str, numbers: Mapping[str, str]) -> str:
    return _NUMBER.sub(lambda own: numbers.get(own[0], own[0]), name)


def _for_each_number(statement: _Statement, names: Iterable[str]) -> Iterator[_Statement]:
    marked = next((name for name in statement.left + statement.right if "$" in name), None)
    if marked is None:
        yield statement
        return
    pattern = re.compile(r"(\d+)".join(map(re.escape, _NUMBER.split(marked.removesuffix("^T")))))
    for match in filter(None, map(pattern.fullmatch, names)):
        numbers = dict(zip(_NUMBER.findall(marked), match.groups()))
        left, right = ([_numbered(name, numbers) for name in side] for side in statement[:2])
        yield _Statement(left, right, statement.settings)


def _turned(x: Tensor, order: list[int] | None = None) -> Tensor:
    return transpose(x, perm=tuple(order or range(x.ndim)[::-1]))


def _parts(x: Tensor, axis: int, count: int) -> list[Tensor]:
    if x.shape[axis] % count:
        raise ShapeError(f"aoa_config: axis {axis} of {x.shape} does not divide into {count} parts.")
    size = x.shape[axis] // count
    return [take_slice(x, {axis: range(part * size, (part + 1) * size)}) for part in range(count)]


def _result(statement: _Statement, inputs: list[Lazy], index: int) -> Tensor:
    left, right, settings = statement
    tensors = [_turned(make()) if name.endswith("^T") else make() for name, make in zip(left, inputs)]
    axis = int(settings.get("axis", any(fusion in settings for fusion in _FUSIONS))) % max(tensors[0].ndim, 1)
    x = concat(*tensors, axis=axis) if len(tensors) > 1 else tensors[0]
    if "num_heads" in settings and len(left) != len(right):
        heads, groups = int(settings["num_heads"]), int(settings["num_key_value_groups"])
        own = [range(heads), range(heads, heads + groups), range(heads + groups, heads + 2 * groups)]
        order, share = list(itertools.chain(*own)), heads // groups
        if "fused_qkv" in settings:  # Each group's queries, key and value lie together.
            order = [
                head for g in range(groups) for head in (*own[0][g * share : (g + 1) * share], own[1][g], own[2][g])
            ]
        parts, picks = _parts(x, axis, len(order)), order if len(right) == 1 else map(order.index, own[index])
        x = concat(*[parts[pick] for pick in picks], axis=axis)
    elif len(right) > 1:
        x = _parts(x, axis, len(right))[index]
    x = _turned(x, json.loads(settings["permute"])) if "permute" in settings else x
    x = _turned(x) if right[index].endswith("^T") else x
    return astype(x, as_dtype(settings.get("dst_dtype", settings.get("dtype", x.dtype))))


def arranged(sources: Mapping[str, Lazy], config: Mapping[str, Any] | None) -> tuple[dict[str, Lazy], set[str]]:
    """Every name that there is after the statements of `config`, and those of them that went into another."""
    known, used = dict(sources), set[str]()
    statements = [_parsed(text) for text in (config or {}).get("aoa_statements", ())]
    if (config or {}).get("aoa_config_reverse"):
        statements = list(map(_reversed, statements[::-1]))
    for general in statements:
        for statement in list(_for_each_number(general, known)):
            names = [name.removesuffix("^T") for name in statement.left]
            if not all(name in known for name in names):  # What it would have made is then found to be missing.
                continue
            inputs = [known[name] for name in names]
            used.update(names)
            for index, name in enumerate(own.removesuffix("^T") for own in statement.right if own != "_"):
                known[name] = functools.partial(_result, statement, inputs, index)
                used.discard(name)
    return known, used
