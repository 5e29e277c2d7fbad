"""Transforms of text."""
# ruff: noqa: F403

from proa._lib.paths import provide as _provide
from proa._lib.unsupported import unsupported as _unsupported
from proa.compat.mindspore.dataset.text import _tokenizers, _tokens
from proa.compat.mindspore.dataset.text._tokenizers import *
from proa.compat.mindspore.dataset.text._tokens import *

_ABSENT = ["JiebaTokenizer", "SentencePieceTokenizer", "SentencePieceVocab", "UnicodeScriptTokenizer", "ToVectors"]
for _name in _ABSENT:
    globals()[_name] = _unsupported(f"mindspore.dataset.text.{_name}", "call its library in a PythonTokenizer.")

__all__ = [*_tokens.__all__, *_tokenizers.__all__, *_ABSENT]

_provide(__name__, {"transforms utils": __name__})
