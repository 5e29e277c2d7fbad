"""Process-wide switches, read from the environment."""

import os


class SettingError(SystemExit, ValueError):
    """A bad value in a PROA_* variable. Uncaught, it ends the program with one line, even during `import proa`."""


def choice(variable: str, *allowed: str) -> str:
    """The value of an environment variable; the first of `allowed` when it is unset."""
    value = os.environ.get(variable, "").strip() or allowed[0]
    if value not in allowed:
        raise SettingError(f"{variable}={value!r} is not valid; choose from {', '.join(allowed)}.")
    return value
