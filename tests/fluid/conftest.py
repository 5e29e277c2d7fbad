import pytest

from proa import static
from proa.compat.fluid import _startup, dygraph
from proa.utils import unique_name

_startup.leave()  # The import may have changed the mode and the release, which other tests must not see.


@pytest.fixture(autouse=True)
def _fluid_program():
    _startup.enter()
    try:
        programs = static.program_guard(static.Program(), static.Program())
        with programs, static.scope_guard(static.Scope()), unique_name.guard():
            yield
    finally:
        static.Program().global_seed(0)
        dygraph.disable_dygraph()
        _startup.leave()
