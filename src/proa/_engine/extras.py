"""What to tell a user who lacks an optional dependency."""


def install_hint(extra: str) -> str:
    # By path, because the name alone would fetch someone else's package.
    return f"Install proa's {extra} extra: pip install '/path/to/proa[{extra}]'."
