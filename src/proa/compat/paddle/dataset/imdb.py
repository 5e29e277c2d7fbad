"""Film reviews: the ids of the words, and 0 for a positive review or 1 for a negative one."""

from __future__ import annotations

import itertools
import string
from collections import Counter
from collections.abc import Iterator
from typing import Any

from proa.compat.paddle.dataset._files import Remote, members, path_of, vocabulary
from proa.compat.paddle.reader import Reader

__all__ = ["build_dict", "word_dict", "tokenize", "train", "test"]

_FILE = Remote("imdb/aclImdb_v1.tar.gz", "7c2ac02c03563afcf9b574c7e56c153a")


def tokenize(pattern: Any) -> Iterator[list[bytes]]:
    """The words of each review whose path matches, in lower case and without punctuation."""
    for _, review in members(path_of("imdb", _FILE), pattern):
        yield review.read().translate(None, string.punctuation.encode()).lower().split()


def build_dict(pattern: Any, cutoff: int) -> dict[Any, int]:
    """An id for each word, as bytes, that those reviews use more than `cutoff` times, and for "<unk>"."""
    return vocabulary(Counter(itertools.chain.from_iterable(tokenize(pattern))), cutoff)


def word_dict() -> dict[Any, int]:
    """`build_dict` of all labelled reviews, with a cutoff of 150."""
    return build_dict(r"aclImdb/(train|test)/(pos|neg)/.*\.txt$", 150)


def _reader(part: str, ids: dict[Any, int]) -> Reader:
    unknown = ids["<unk>"]
    samples = [
        ([ids.get(word, unknown) for word in words], label)
        for label, folder in enumerate(("pos", "neg"))
        for words in tokenize(rf"aclImdb/{part}/{folder}/.*\.txt$")
    ]
    return samples.__iter__


def train(word_idx: dict[Any, int]) -> Reader:
    """A reader of the training reviews, the positive ones first."""
    return _reader("train", word_idx)


def test(word_idx: dict[Any, int]) -> Reader:
    """A reader of the test reviews, the positive ones first."""
    return _reader("test", word_idx)
