"""Names that programs import but that proa does not build, so that the import works and a use says why not."""

from typing import Any, NoReturn


def unsupported(name: str, reason: str) -> Any:
    """A class that can be imported and subclassed, and raises when it is called. `proa check` reports it."""

    def refuse(cls: type, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{name} is not available in proa: {reason}")

    members = {"__new__": refuse, "__doc__": f"Not available: {reason}", "unsupported": reason}
    return type(name.rpartition(".")[2], (), members)
