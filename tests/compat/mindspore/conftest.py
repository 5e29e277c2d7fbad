import pytest

import proa.compat.mindspore as ms
from proa._engine import release


@pytest.fixture(autouse=True)
def _fresh_context():
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")
    yield
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")


@pytest.fixture
def release_2_0(monkeypatch):
    monkeypatch.setitem(release._stated, "mindspore", (2, 0, 0))
