"""Vocabularies, and transforms of sequences of tokens."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from proa.compat.mindspore import dtype
from proa.compat.mindspore.dataset._engine import listed
from proa.compat.mindspore.dataset._operation import Operation
from proa.compat.mindspore.dataset.transforms._generic import numpy_type

__all__ = [
    "Vocab", "Lookup", "AddToken", "Truncate", "TruncateSequencePair", "Ngram", "SlidingWindow", "ToNumber", "to_str",
    "to_bytes",
]  # fmt: skip


def to_str(array: Any, encoding: str = "utf8") -> np.ndarray:
    """An array of bytes as one of text."""
    array = np.asarray(array)
    return np.char.decode(array, encoding) if array.dtype.kind == "S" else array


def to_bytes(array: Any, encoding: str = "utf8") -> np.ndarray:
    """An array of text as one of bytes."""
    return np.char.encode(to_str(array), encoding)


class Vocab:
    """Tokens and their ids."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}

    @classmethod
    def from_dict(cls, word_dict: Mapping[str, int]) -> Vocab:
        """With these ids."""
        (made := cls())._ids.update(word_dict)
        return made

    @classmethod
    def from_list(cls, word_list: Sequence[str], special_tokens: Any = None, special_first: bool = True) -> Vocab:
        """Ids in order, from 0."""
        special = listed(special_tokens)
        words = [*special, *word_list] if special_first else [*word_list, *special]
        if twice := [word for word, count in collections.Counter(words).items() if count > 1]:
            raise ValueError(f"Vocab: the token {twice[0]!r} comes twice.")
        return cls.from_dict(dict(zip(words, itertools.count())))

    @classmethod
    def from_file(
        cls, file_path: Any, delimiter: str = "", vocab_size: int | None = None, special_tokens: Any = None,
        special_first: bool = True,
    ) -> Vocab:  # fmt: skip
        """From a token on each line, up to any `delimiter`."""
        try:
            lines = Path(file_path).read_text("utf-8-sig").rstrip(" \t\n").split("\n")
            words = [line.partition(delimiter)[0] if delimiter else line for line in lines]
            words = [word.strip(" \t") or word for word in words]  # A token may be a space.
            if words == [""]:
                raise ValueError("it is empty.")
            return cls.from_list(words[: None if vocab_size == -1 else vocab_size], special_tokens, special_first)
        except ValueError as error:
            raise ValueError(f"Cannot read {file_path} as UTF-8 text with a token on each line: {error}") from None

    @classmethod
    def from_dataset(
        cls, dataset: Any, columns: Any = None, freq_range: Any = None, top_k: int | None = None,
        special_tokens: Any = None, special_first: bool = True,
    ) -> Vocab:  # fmt: skip
        """The `top_k` commonest tokens of these columns, of those whose count lies in `freq_range`."""
        counts, (least, most) = collections.Counter[str](), freq_range or (None, None)
        for row in dataset.create_tuple_iterator(columns, 1, True):
            counts.update(token for value in row for token in to_str(value).reshape(-1).tolist())
        words = [w for w, n in counts.items() if (least or 0) <= n <= (most or n) and w not in listed(special_tokens)]
        return cls.from_list(sorted(words, key=lambda w: (-counts[w], w))[:top_k], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        """The id of each token."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: Any) -> Any:
        """Of one or of a list. An unknown token gives -1."""
        ids = [self._ids.get(token, -1) for token in to_str(tokens).reshape(-1).tolist()]
        return ids[0] if len(ids) == 1 else ids

    def ids_to_tokens(self, ids: Any) -> Any:
        """Of one or of a list. An unknown id gives an empty string."""
        words = {number: word for word, number in self._ids.items()}
        tokens = [words.get(number, "") for number in np.reshape(ids, -1).tolist()]
        return tokens[0] if len(tokens) == 1 else tokens


class Lookup(Operation):
    """The id of each token, or that of `unknown_token`."""

    def __init__(self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = dtype.int32) -> None:
        self._require(unknown_token is None or unknown_token in vocab._ids, f"the vocabulary lacks {unknown_token!r}")
        self.vocab, self.unknown_token, self.data_type = vocab, unknown_token, numpy_type(data_type)

    def _apply(self, value: Any) -> np.ndarray:
        ids, tokens = self.vocab._ids, to_str(value)
        found = [ids.get(token, ids.get(self.unknown_token)) for token in tokens.reshape(-1).tolist()]  # type: ignore[arg-type]
        if None in found:
            raise RuntimeError(
                f"Lookup: the vocabulary lacks {str(tokens.flat[found.index(None)])!r}. Give unknown_token."
            )
        return np.array(found, self.data_type).reshape(tokens.shape)


class AddToken(Operation):
    """Adds `token` at the beginning or the end of each sequence."""

    def __init__(self, token: str, begin: bool = True) -> None:
        self.token, self.begin = token, begin

    def _apply(self, value: Any) -> np.ndarray:
        parts = [np.full((*np.shape(value)[:-1], 1), self.token), to_str(value)]
        return np.concatenate(parts if self.begin else parts[::-1], -1)


class Truncate(Operation):
    """The first `max_seq_len` of each sequence."""

    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = max_seq_len

    def _apply(self, value: Any) -> np.ndarray:
        return np.asarray(value)[..., : self.max_seq_len]


class TruncateSequencePair(Operation):
    """Shortens the longer of two sequences, until together they have `max_length`."""

    def __init__(self, max_length: int) -> None:
        self.max_length = max_length

    def __call__(self, first: Any, second: Any) -> tuple[np.ndarray, np.ndarray]:
        kept = min(len(first), max(self.max_length - len(second), -(-self.max_length // 2)))
        return np.asarray(first)[:kept], np.asarray(second)[: self.max_length - kept]


class Ngram(Operation):
    """Each run of `n` tokens joined by `separator`. A pad is a token and how often it is added."""

    def __init__(self, n: Any, left_pad: Any = ("", 0), right_pad: Any = ("", 0), separator: str = " ") -> None:
        self.ngrams, self.pads, self.separator = listed(n), (left_pad, right_pad), separator

    def _apply(self, value: Any) -> np.ndarray:
        found = []
        for n in self.ngrams:
            left, right = ([token] * min(count, n - 1) for token, count in self.pads)
            tokens = [*left, *to_str(value).tolist(), *right]
            found += [self.separator.join(tokens[at : at + n]) for at in range(len(tokens) - n + 1)] or [""]
        return np.array(found)


class SlidingWindow(Operation):
    """Each run of `width` tokens of a sequence, as a row."""

    def __init__(self, width: int, axis: int = 0) -> None:
        self._require(axis in (0, -1), "a sequence has one axis")
        self.width = width

    def _apply(self, value: Any) -> np.ndarray:
        array = np.asarray(value)
        return np.array([array[at : at + self.width] for at in range(len(array) - self.width + 1)], array.dtype)


class ToNumber(Operation):
    """The number that each token spells."""

    def __init__(self, data_type: Any) -> None:
        self.data_type = numpy_type(data_type)

    def _apply(self, value: Any) -> np.ndarray:
        return to_str(value).astype(self.data_type)
