"""The comparison with real releases notices every kind of difference, and each record has its script."""

import math
from pathlib import Path

import numpy as np
import pytest
import recorded

WHOLE = np.float32([[1 / 3, math.inf, math.nan], [0, -2, 1e9]])
RESULT = [WHOLE, np.int64([10**9]), "text"]


@pytest.mark.parametrize(
    "other",
    [
        [WHOLE.astype("float64"), *RESULT[1:]],
        [WHOLE.reshape(3, 2), *RESULT[1:]],
        [WHOLE * np.float32([1.001, 1, 1]), *RESULT[1:]],
        [WHOLE * np.float32([1, -1, 1]), *RESULT[1:]],
        [np.nan_to_num(WHOLE, posinf=math.inf), *RESULT[1:]],
        [WHOLE, RESULT[1] + 1, "text"],
        [*RESULT[:2], "test"],
        RESULT[:2],
    ],
)
def test_a_difference_is_noticed(other, tmp_path):
    recorded.write(tmp_path / "a_cases.py", {"case": RESULT})
    expected = recorded.read(tmp_path / "a_cases.py")["case"]
    recorded.check(RESULT, expected)
    with pytest.raises(AssertionError, match="differences"):
        recorded.check(other, expected)


def test_each_record_has_its_script():
    tests = Path(__file__).parent
    records = {path.with_suffix("") for path in tests.rglob("*_cases.json")}
    assert records == {path.with_suffix("") for path in tests.rglob("*_cases.py")} != set()
