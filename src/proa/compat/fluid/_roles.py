"""`core.op_proto_and_checker_maker`: the roles of operators, and the names of their attributes."""

from __future__ import annotations

import enum

from proa._lib.programs.program import Program

__all__ = ["OpRole", "kOpRoleAttrName", "kOpRoleVarAttrName", "kOpNameScopeAttrName"]


class OpRole(enum.IntEnum):
    """The part of a step that an operator belongs to."""

    Forward, Backward, Optimize, RPC, Dist, LRSched, Loss = 0, 1, 2, 4, 8, 16, 256


def kOpRoleAttrName() -> str:
    """The attribute that holds an operator's role."""
    return "op_role"


def kOpRoleVarAttrName() -> str:
    """The attribute that holds the parameters and gradients which an operator is about."""
    return "op_role_var"


def kOpNameScopeAttrName() -> str:
    """The attribute that holds an operator's `name_scope`."""
    return "op_namescope"


def _role(program: Program) -> OpRole:
    """The role of the calls that are added from now on. A clone for testing leaves out backward and optimizing ones."""
    return OpRole(vars(program).get("_given_role", 0))


def _set_role(program: Program, role: int) -> None:
    vars(program)["_given_role"] = role
    program._is_for_training = bool(role & (OpRole.Backward | OpRole.Optimize))


Program._current_role = Program._op_role = property(_role, _set_role)  # type: ignore[attr-defined]
