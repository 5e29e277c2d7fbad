import csv

import pytest
import recorded
from compat.mindspore import text_cases

import proa.compat.mindspore.dataset as ds


@pytest.mark.parametrize("number", range(len(text_cases.CASES)))
def test_rows_and_their_order_are_mindspores(number):
    limit = csv.field_size_limit()
    assert text_cases.outcome(ds, *text_cases.CASES[number]) == recorded.read(text_cases.__file__)[str(number)]
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize("text", ["\ufeffa\nb", "a\r\n\r\nb\r\n", "a\rb\r"])
def test_any_line_ends(text):
    assert text_cases.outcome(ds, "TextFileDataset", [text], {}) == [["text"], ["a"], ["b"]]
