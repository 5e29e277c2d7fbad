"""Names that programs import but that proa does not build, so that the import works and a use says why not."""

from typing import Any, NoReturn


def unsupported(name: str, reason: str) -> Any:
    """A class that can be imported and subclassed, and raises when it is called. `proa check` reports it."""

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} is not available in proa: {reason}")

    members = {"__new__": refuse, "__doc__": f"Not available: {reason}", "unsupported": reason}
    return type(name.rpartition(".")[2], (), members)


def refuse_overrides(owner: object, entry: str, hooks: str) -> None:
    """Raise if a user's class overrides one of the original's private `hooks`, which proa's `entry` would not call."""
    kind = type(owner)
    if _is_own(getattr(kind, entry)):
        for hook in hooks.split():
            if hasattr(kind, hook) and not any(hook in vars(base) and _is_own(base) for base in kind.__mro__):
                raise NotImplementedError(f"{kind.__name__} overrides {hook}, which is not called. Override {entry}.")


def _is_own(item: Any) -> bool:
    return bool(item.__module__.startswith("proa."))
