"""Process-wide switches, read from the environment."""

import os


def choice(variable: str, *allowed: str) -> str:
    """The value of an environment variable; the first of `allowed` when it is unset."""
    value = os.environ.get(variable, "").strip() or allowed[0]
    if value not in allowed:
        raise ValueError(f"{variable}={value!r} is not valid; choose from {', '.join(allowed)}.")
    return value
