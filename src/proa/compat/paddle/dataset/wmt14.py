"""A part of WMT 2014: the ids of a source sentence, those of its target after "<s>", and those before "<e>"."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

from proa.compat.paddle.dataset._files import MODELS_HOST, Remote, members, numbered, path_of
from proa.compat.paddle.reader import Reader

__all__ = ["train", "test", "gen", "get_dict"]

_FILE = Remote("wmt/wmt14.tgz", "0791583d57d5beb693b9414c5b36798c", MODELS_HOST)
_UNKNOWN, _LONGEST = 2, 80


def _lines(ending: str) -> Iterator[str]:
    for _, lines in members(path_of("wmt14", _FILE), f".*{ending}$"):
        yield from (line.decode().strip() for line in lines)


def get_dict(dict_size: int, reverse: bool = True) -> tuple[dict[Any, Any], ...]:
    """The first `dict_size` words of the source and of the target language: by id, or unless `reverse` their ids."""
    sides = (itertools.islice(_lines(rf"{side}\.dict"), dict_size) for side in ("src", "trg"))
    return tuple(dict(enumerate(words)) if reverse else numbered(words) for words in sides)


def _samples(part: str, dict_size: int) -> Iterator[Any]:
    sources, targets = get_dict(dict_size, False)
    for line in _lines(f"{part}/{part}"):
        if len(pair := line.split("\t")) == 2:
            source, target = (
                [known.get(word, _UNKNOWN) for word in ("<s>", *text.split(), "<e>")]
                for known, text in zip((sources, targets), pair)
            )
            if max(len(source), len(target) - 2) <= _LONGEST:
                yield source, target[:-1], target[1:]


def train(dict_size: int) -> Reader:
    """A reader of the training pairs."""
    return lambda: _samples("train", dict_size)


def test(dict_size: int) -> Reader:
    """A reader of the test pairs."""
    return lambda: _samples("test", dict_size)


def gen(dict_size: int) -> Reader:
    """A reader of the pairs for generation."""
    return lambda: _samples("gen", dict_size)
