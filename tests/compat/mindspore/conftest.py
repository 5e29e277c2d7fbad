import pytest
import support

import proa.compat.mindspore as ms
from proa._engine import release


@pytest.fixture(autouse=True)
def _fresh_context(request):
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")
    with support.backend("cpu" if "compiled" in request.node.name else "reference"):
        yield
    ms.set_context(mode=ms.PYNATIVE_MODE, device_target="CPU")


@pytest.fixture
def release_2_0(monkeypatch):
    monkeypatch.setitem(release._stated, "mindspore", (2, 0, 0))
