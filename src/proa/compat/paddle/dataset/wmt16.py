"""English and German captions of WMT 2016, as samples like those of `wmt14`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from proa.compat.paddle.dataset._files import MODELS_HOST, Remote, members, numbered, path_of
from proa.compat.paddle.reader import Reader

__all__ = ["train", "test", "validation", "get_dict"]

_FILE = Remote("wmt/wmt16.tar.gz", "0c38be43600334966403524a40dcd81e", MODELS_HOST)
_MOST_WORDS = {"en": 11250, "de": 19220}
_MARKS = ("<s>", "<e>", "<unk>")


def _pairs(part: str) -> Iterator[dict[str, list[str]]]:
    for _, lines in members(path_of("wmt16", _FILE), f"wmt16/{part}$"):
        pairs = (line.decode().strip().split("\t") for line in lines)
        yield from (dict(zip(_MOST_WORDS, map(str.split, pair))) for pair in pairs if len(pair) == 2)


def get_dict(lang: str, dict_size: int, reverse: bool = False) -> dict[Any, Any]:
    """The ids of "<s>", "<e>", "<unk>" and the commonest words of "en" or "de"; with `reverse`, the words by id."""
    if lang not in _MOST_WORDS:
        raise ValueError(f"wmt16: the language must be 'en' or 'de', got {lang!r}.")
    counts = Counter(word for pair in _pairs("train") for word in pair[lang])
    words = [*_MARKS, *(word for word, _ in counts.most_common(min(dict_size, _MOST_WORDS[lang]) - len(_MARKS)))]
    return dict(enumerate(words)) if reverse else numbered(words)


def _reader(part: str, sizes: tuple[int, int], source: str) -> Reader:
    known = {lang: get_dict(lang, size) for lang, size in zip((source, "de" if source == "en" else "en"), sizes)}

    def samples() -> Iterator[Any]:
        for pair in _pairs(part):
            given, wanted = ([0, *(ids.get(word, 2) for word in pair[lang]), 1] for lang, ids in known.items())
            yield given, wanted[:-1], wanted[1:]

    return samples


def train(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """A reader of the training pairs."""
    return _reader("train", (src_dict_size, trg_dict_size), src_lang)


def test(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """A reader of the test pairs."""
    return _reader("test", (src_dict_size, trg_dict_size), src_lang)


def validation(src_dict_size: int, trg_dict_size: int, src_lang: str = "en") -> Reader:
    """A reader of the validation pairs."""
    return _reader("val", (src_dict_size, trg_dict_size), src_lang)
