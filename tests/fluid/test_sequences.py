"""Sequence functions, recurrent layers and decoders of the fluid dialect."""

import json
from pathlib import Path

import numpy as np
import pytest
import support
from fluid.sequence_cases import CASES

from proa.compat import fluid

RECORDED = json.loads(Path(__file__).with_name("sequence_cases.json").read_text())


@pytest.fixture(autouse=True)
def _reference():
    with support.backend("reference"):
        yield


@pytest.mark.parametrize("name", CASES)
def test_equals_paddle_1_8(name):
    for index, (got, expected) in enumerate(zip(CASES[name](fluid), RECORDED[name], strict=True)):
        assert np.shape(got) == np.shape(expected), (index, got, expected)
        np.testing.assert_allclose(np.asarray(got, float), expected, rtol=3e-4, atol=1e-4, err_msg=str(index))
