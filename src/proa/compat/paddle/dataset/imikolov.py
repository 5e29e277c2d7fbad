"""Mikolov's part of the Penn Treebank, as n-grams or as sentences."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from proa.compat.paddle.dataset._files import Remote, members, path_of, vocabulary
from proa.compat.paddle.reader import Reader

__all__ = ["DataType", "build_dict", "train", "test"]

_FILE = Remote("imikolov/simple-examples.tgz", "30177ea32e27c525793142b6bf2c8e2d")


class DataType:
    """A sample is a tuple of n ids, or the ids of a sentence after "<s>" and those before "<e>"."""

    NGRAM = 1
    SEQ = 2


def _sentences(parts: str) -> Iterator[list[Any]]:
    for _, lines in members(path_of("imikolov", _FILE), rf".*/data/ptb\.({parts})\.txt$"):
        yield from (["<s>", *line.split(), "<e>"] for line in lines)


def build_dict(min_word_freq: int = 50) -> dict[Any, int]:
    """An id for each word, as bytes, that is used more than `min_word_freq` times, and for "<s>", "<e>" and "<unk>"."""
    return vocabulary(Counter(word for words in _sentences("train|valid") for word in words), min_word_freq)


def _reader(part: str, known: dict[Any, int], n: int, data_type: int) -> Reader:
    if data_type not in (DataType.NGRAM, DataType.SEQ) or (data_type == DataType.NGRAM and n < 1):
        raise ValueError(f"imikolov: expected DataType.SEQ, or DataType.NGRAM and n > 0; got {data_type} and {n}.")

    def samples() -> Iterator[Any]:
        for words in _sentences(part):
            ids = [known.get(word, known["<unk>"]) for word in words]
            if data_type == DataType.NGRAM:
                yield from zip(*(ids[start:] for start in range(n)))
            elif not 0 < n < len(ids) - 1:
                yield ids[:-1], ids[1:]

    return samples


def train(word_idx: dict[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """A reader of the training text. For sentences, an `n` above 0 leaves out longer ones."""
    return _reader("train", word_idx, n, data_type)


def test(word_idx: dict[Any, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """The same for the validation text."""
    return _reader("valid", word_idx, n, data_type)
