"""The test set of CoNLL 2005, for labelling semantic roles."""

from __future__ import annotations

import gzip
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from proa.compat.paddle.dataset._files import MODELS_HOST, Remote, members, numbered, path_of
from proa.compat.paddle.reader import Reader

__all__ = ["test", "get_dict", "get_embedding", "UNK_IDX"]

UNK_IDX = 0
_CHECKSUMS = {
    "conll05st-tests.tar.gz": "387719152ae52d60422c016e92a742fc",
    "wordDict.txt": "ea7fb7d4c75cc6254716f0177a506baa",
    "verbDict.txt": "0d2977293bbb6cbefab5b0f97db1e77c",
    "targetDict.txt": "d8c7f03ceb5fc2e5a0fa7503a4353751",
    "emb": "bf436eb0faa1f6f9103017f8be57cdb7",
}


def _path(name: str) -> Any:
    return path_of("conll05st", Remote(f"conll05st/{name}", _CHECKSUMS[name], MODELS_HOST))


def get_embedding() -> str:
    """The path of the trained vectors of the words."""
    return str(_path("emb"))


def get_dict() -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """The ids of the words, the verbs and the labels."""
    words, verbs, labels = (
        [line.strip() for line in _path(f"{kind}Dict.txt").read_text("utf-8").splitlines()]
        for kind in ("word", "verb", "target")
    )
    roles = sorted({label[2:] for label in labels if label.startswith(("B-", "I-"))})
    return numbered(words), numbered(verbs), numbered([*(f"{part}-{role}" for role in roles for part in "BI"), "O"])


def _labels(brackets: Sequence[str]) -> Iterator[str]:
    """IOB labels for a column such as "(A0*", "*)", "(V*)", "*"."""
    inside = "O"
    for mark in brackets:
        role = mark[1:].partition("*")[0] if mark.startswith("(") else None
        yield f"B-{role}" if role else inside
        inside = "O" if mark.endswith(")") else f"I-{role}" if role else inside


def _column(kind: str) -> list[list[str]]:
    found = members(_path("conll05st-tests.tar.gz"), rf".*/test\.wsj\.{kind}\.gz$")
    return [line.decode().split() for _, file in found for line in gzip.open(file)]


def test() -> Reader:
    """A reader with a sample for each verb, of lists as long as its sentence.

    They hold the words, each of the five words around the verb, the verb, 1 at those five, and the labels.
    """
    words, verbs, labels = get_dict()

    def samples() -> Iterator[Any]:
        for is_sentence, rows in itertools.groupby(zip(_column("words"), _column("props")), lambda row: bool(row[1])):
            if is_sentence:
                text, marks = zip(*rows)
                lemmas, *columns = zip(*marks)
                ids = [words.get(word, UNK_IDX) for word in ("bos", "bos", *(row[0] for row in text), "eos", "eos")]
                for verb, column in zip((lemma for lemma in lemmas if lemma != "-"), columns):
                    tags = list(_labels(column))
                    at, size = tags.index("B-V"), len(tags)
                    repeated = ([each] * size for each in (*ids[at : at + 5], verbs.get(verb)))
                    yield ids[2:-2], *repeated, [int(abs(i - at) <= 2) for i in range(size)], [*map(labels.get, tags)]

    return samples
