"""Transforms that tidy a text, and that cut it into tokens. Offsets count bytes of UTF-8."""

from __future__ import annotations

import enum
import re
import string
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from proa.compat.mindspore.dataset._operation import Operation
from proa.compat.mindspore.dataset.text._tokens import Vocab, to_str

__all__ = [
    "NormalizeForm", "CaseFold", "NormalizeUTF8", "RegexReplace", "PythonTokenizer", "WhitespaceTokenizer",
    "UnicodeCharTokenizer", "RegexTokenizer", "BasicTokenizer", "WordpieceTokenizer", "BertTokenizer",
]  # fmt: skip

Span = tuple[str, int, int]
_SPECIAL = r"\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\]"
_CHINESE = re.compile(r"[\u4e00-\u9fff\u3400-\u4dbf\uf900-\ufaff\U00020000-\U0002ceaf\U0002f800-\U0002fa1f]")


class NormalizeForm(enum.IntEnum):
    """Unicode's normal forms."""

    NONE, NFC, NFKC, NFD, NFKD = range(5)


def _normalized(text: str, form: NormalizeForm) -> str:
    return unicodedata.normalize(form.name, text) if form else text  # type: ignore[arg-type]


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


class CaseFold(Operation):
    """Lower case, in the form NFKC."""

    def _changed(self, text: str) -> str:
        return _folded(text)

    def _apply(self, value: Any) -> np.ndarray:
        return np.array(list(map(self._changed, to_str(value).reshape(-1).tolist())), str).reshape(np.shape(value))


class NormalizeUTF8(CaseFold):
    """The text in a normal form."""

    def __init__(self, normalize_form: NormalizeForm = NormalizeForm.NFKC) -> None:
        self.normalize_form = NormalizeForm(normalize_form)

    def _changed(self, text: str) -> str:
        return _normalized(text, self.normalize_form)


class RegexReplace(CaseFold):
    """Replaces each match of a pattern of Python's, or the first. `$1` stands for a group."""

    def __init__(self, pattern: str, replace: str, replace_all: bool = True) -> None:
        self._pattern, self._count = re.compile(pattern), int(not replace_all)
        self._template = re.sub(r"(?<!\\)\$(\d)", r"\\g<\1>", replace).replace("\\$", "$")

    def _changed(self, text: str) -> str:
        return self._pattern.sub(self._template, text, self._count)


class PythonTokenizer:
    """Applies a function from a text to its tokens."""

    def __init__(self, tokenizer: Callable[[str], Any]) -> None:
        self.tokenizer = tokenizer

    def __call__(self, in_array: Any) -> np.ndarray:
        return np.array(self.tokenizer(to_str(in_array).item()), str)


class WhitespaceTokenizer(Operation):
    """The words between blanks. `with_offsets` adds a column of their starts and one of their ends."""

    _pattern = r"\S+"

    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = with_offsets

    def _spans(self, text: str) -> Iterator[Span]:
        return _matches(self._pattern, text)

    def _apply(self, value: Any) -> Any:
        spans = [span for text in to_str(value).reshape(-1).tolist() for span in self._spans(text)] or [("", 0, 0)]
        tokens, *offsets = zip(*spans)
        return (np.array(tokens), *np.array(offsets, np.uint32)) if self.with_offsets else np.array(tokens)


def _placed(pieces: Any, start: int = 0) -> Iterator[Span]:
    """Of pieces that make up a text, each with whether it is a token."""
    for piece, is_token in pieces:
        end = start + len(piece.encode())
        if is_token and piece:
            yield piece, start, end
        start = end


def _cut(pattern: str, text: str) -> Iterator[tuple[str, bool]]:
    """The stretches of the text, each with whether it is a match."""
    end = 0
    for match in re.finditer(pattern, text):
        yield from ((text[end : match.start()], False), (match[0], True))
        end = match.end()
    yield text[end:], False


def _matches(pattern: str, text: str) -> Iterator[Span]:
    return _placed(_cut(pattern, text))


class UnicodeCharTokenizer(WhitespaceTokenizer):
    """Each character."""

    _pattern = "(?s)."


class RegexTokenizer(WhitespaceTokenizer):
    """What lies between the matches of `delim_pattern`, and those of them that match `keep_delim_pattern`."""

    def __init__(self, delim_pattern: str, keep_delim_pattern: str = "", with_offsets: bool = False) -> None:
        self._pattern, self._kept, self.with_offsets = delim_pattern, keep_delim_pattern, with_offsets

    def _spans(self, text: str) -> Iterator[Span]:
        return _placed((own, not is_gap or re.fullmatch(self._kept, own)) for own, is_gap in _cut(self._pattern, text))


def _stands_alone(character: str) -> bool:
    return (
        character in string.punctuation or unicodedata.category(character)[0] == "P" or bool(_CHINESE.match(character))
    )


class BasicTokenizer(WhitespaceTokenizer):
    """BERT's words: each mark of punctuation and each Chinese character is one. `lower_case` also drops accents."""

    def __init__(
        self, lower_case: bool = False, keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE, preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:  # fmt: skip
        self.lower_case, self.keep_whitespace, self.with_offsets = lower_case, keep_whitespace, with_offsets
        self.normalization_form, self._special = normalization_form, _SPECIAL if preserve_unused_token else "(?!)"

    def _tidied(self, text: str) -> str:
        if self.lower_case:
            text = "".join(c for c in unicodedata.normalize("NFD", _folded(text)) if unicodedata.category(c) != "Mn")
        else:
            text = _normalized(text, NormalizeForm(self.normalization_form))
        return "".join(" " if unicodedata.category(c) in ("Cc", "Cf") else c for c in text)

    def _spans(self, text: str) -> Iterator[Span]:
        text = "".join(own if is_special else self._tidied(own) for own, is_special in _cut(self._special, text))
        alone = "".join(f"|{re.escape(c)}" for c in set(text) if _stands_alone(c))
        pieces = _cut(rf"{self._special}|\s+{alone}", text)
        return _placed((piece, self.keep_whitespace or not piece.isspace()) for piece, _ in pieces)


class WordpieceTokenizer(WhitespaceTokenizer):
    """Each word as the longest pieces that the vocabulary has, or as `unknown_token`."""

    def __init__(
        self, vocab: Vocab, suffix_indicator: str = "##", max_bytes_per_token: int = 100, unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:  # fmt: skip
        self.vocab, self.suffix_indicator, self.max_bytes_per_token = vocab, suffix_indicator, max_bytes_per_token
        self.unknown_token, self.with_offsets = unknown_token, with_offsets

    def _pieces(self, word: str, start: int) -> Iterator[Span]:
        rest, pieces, size = word, list[str](), len(word.encode())
        while rest and size <= self.max_bytes_per_token:
            mark = self.suffix_indicator * bool(pieces)
            if not (count := next((n for n in range(len(rest), 0, -1) if mark + rest[:n] in self.vocab._ids), 0)):
                break
            pieces, rest = [*pieces, rest[:count]], rest[count:]
        if rest:
            return iter([(self.unknown_token or word, start, start + size)])
        spans = _placed(((piece, True) for piece in pieces), start)
        return ((self.suffix_indicator * (first > start) + piece, first, end) for piece, first, end in spans)

    def _spans(self, text: str) -> Iterator[Span]:
        return self._pieces(text, 0)


class BertTokenizer(WordpieceTokenizer):
    """`BasicTokenizer`, then `WordpieceTokenizer`."""

    def __init__(
        self, vocab: Vocab, suffix_indicator: str = "##", max_bytes_per_token: int = 100, unknown_token: str = "[UNK]",
        lower_case: bool = False, keep_whitespace: bool = False, normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True, with_offsets: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(vocab, suffix_indicator, max_bytes_per_token, unknown_token, with_offsets)
        self._words = BasicTokenizer(lower_case, keep_whitespace, normalization_form, preserve_unused_token)

    def _spans(self, text: str) -> Iterator[Span]:
        return (span for word, start, _ in self._words._spans(text) for span in self._pieces(word, start))
