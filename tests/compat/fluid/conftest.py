import pytest

import proa
from proa import static
from proa._engine import release
from proa._lib.programs import hooks
from proa.utils import unique_name

dygraph = hooks.borrowed("dygraph")  # A plain import would set the mode and the release for the other tests too.


@pytest.fixture(autouse=True)
def _fluid_program(monkeypatch):
    monkeypatch.setitem(release._chosen, "paddle", release.FLUID)
    monkeypatch.setitem(release._grounds, "paddle", "names")
    proa.enable_static()
    try:
        programs = static.program_guard(static.Program(), static.Program())
        with programs, static.scope_guard(static.Scope()), unique_name.guard():
            yield
    finally:
        static.Program().global_seed(0)
        dygraph.disable_dygraph()
        proa.disable_static()
