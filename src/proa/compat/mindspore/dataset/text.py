"""Transforms of text, which proa does not build."""

from proa._lib.unsupported import unsupported

__all__: list[str] = []

for _name in ("Vocab", "Lookup", "BertTokenizer", "BasicTokenizer", "WordpieceTokenizer", "WhitespaceTokenizer"):
    globals()[_name] = unsupported(f"mindspore.dataset.text.{_name}", "tokenize in Python, in a function for `map`.")
globals()["Vocab"].from_file = globals()["Vocab"].from_list = globals()["Vocab"].from_dataset = globals()["Vocab"]
