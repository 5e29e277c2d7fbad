import pytest

from proa._engine.core import recorder
from proa._engine.core.autograd import backward
from proa._engine.core.trie import trie


@pytest.fixture(params=["looped", "replayed"])
def both_ways_of_recording(request, monkeypatch):
    """With "replayed", an op or a backward pass gets its generated function at its first visit."""
    if request.param == "replayed":
        recorder.synchronize()
        trie.clear()
        monkeypatch.setattr(recorder, "HOT", 1)
        monkeypatch.setattr(backward, "HOT", 1)
    yield
    recorder.synchronize()
    trie.clear()
