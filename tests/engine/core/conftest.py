import pytest

from proa._engine.backends.cpu.python import twins
from proa._engine.core.autograd import backward


@pytest.fixture(params=["interpreted", "compiled"])
def both_ways_of_recording(request, monkeypatch):
    """With "compiled", a backward pass also expects its tape from its first visit on."""
    if request.param == "compiled":
        monkeypatch.setattr(backward, "REPEATS", 0)
    else:
        twins.replace({twin: function for function, twin in twins.twins.items()})
    yield
    twins.replace(twins.twins)
