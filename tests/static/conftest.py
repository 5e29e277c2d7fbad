import pytest

import proa
from proa import static


@pytest.fixture(autouse=True)
def _static_mode():
    proa.enable_static()
    try:
        with static.program_guard(static.Program(), static.Program()), static.scope_guard(static.Scope()):
            yield
    finally:
        proa.disable_static()


@pytest.fixture
def run():
    """`run(*fetches, **feed)` on the default program, after the startup program has run once."""
    executor, started = static.Executor(), []

    def run(*fetches, program=None, **feed):
        if not started:
            started.append(executor.run(static.default_startup_program()))
        return executor.run(program, feed, list(fetches))

    return run
