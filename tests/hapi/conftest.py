import pytest
from hapi import fit_cases


@pytest.fixture
def data():
    """Makes a dataset of so many samples."""
    return fit_cases.Waves


@pytest.fixture
def make():
    return fit_cases.make
