import pytest

import proa
from proa import _release, static
from proa.static import _fluid
from proa.utils import unique_name

dygraph = _fluid.borrowed("dygraph")  # A plain import would set the mode and the release for the other tests too.


@pytest.fixture(autouse=True)
def _fluid_program(monkeypatch):
    monkeypatch.setitem(_release._chosen, "paddle", _release.FLUID)
    monkeypatch.setitem(_release._grounds, "paddle", "names")
    proa.enable_static()
    try:
        programs = static.program_guard(static.Program(), static.Program())
        with programs, static.scope_guard(static.Scope()), unique_name.guard():
            yield
    finally:
        static.Program().global_seed(0)
        dygraph.disable_dygraph()
        proa.disable_static()
