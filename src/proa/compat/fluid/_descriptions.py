"""`desc` of a program and of a variable, as far as scripts use them to write checkpoints."""

from __future__ import annotations

from typing import Any, NoReturn

from proa._lib.programs.program import Program
from proa._lib.programs.variable import Variable


class _Description:
    def __init__(self, subject: Any) -> None:
        self._subject = subject

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"desc.{name} is not supported: proa's programs hold calls, not Paddle's operators.")


class ProgramDesc(_Description):
    """A program for a file."""

    def flush(self) -> None:
        """Has no effect: nothing is held back."""

    def _set_version(self) -> None:
        """Has no effect: a listing has no version."""

    def serialize_to_string(self) -> bytes:
        """The listing that `fluid.save` writes as .pdmodel. Nothing can load it."""
        return self._subject.to_string().encode()


class VarDesc(_Description):
    """A variable's attributes, as methods."""

    def name(self) -> str:
        """Its name."""
        return self._subject.name

    def type(self) -> Any:
        """Its kind, a member of `core.VarDesc.VarType`."""
        return self._subject.type

    def shape(self) -> list[int]:
        """Its declared sizes."""
        return list(self._subject.shape)

    def dtype(self) -> Any:
        """The type of its elements."""
        return self._subject.dtype

    def persistable(self) -> bool:
        """Whether it keeps its value from run to run."""
        return self._subject.persistable


Program.desc = property(ProgramDesc)  # type: ignore[attr-defined]
Variable.desc = property(VarDesc)  # type: ignore[attr-defined]
