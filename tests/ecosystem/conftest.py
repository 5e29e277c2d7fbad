import pytest
from support import backend


@pytest.fixture(autouse=True)
def _without_compiling():
    with backend("reference"):
        yield
