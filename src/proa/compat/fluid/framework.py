"""Programs, variables and the choice of mode."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from proa._engine import release as _release
from proa._engine.ir.dtypes import as_dtype as convert_np_dtype_to_dtype_
from proa._lib.flags import get_flags, set_flags
from proa._lib.mode import in_dynamic_mode as in_dygraph_mode
from proa._lib.parameters import Parameter as ParamBase
from proa._lib.programs import program as _program
from proa._lib.programs.compiled import cpu_places, cuda_places
from proa._lib.programs.program import (
    Block,
    Operator,
    Program,
    default_main_program,
    default_startup_program,
    name_scope,
    program_guard,
)
from proa._lib.programs.variable import Variable
from proa.compat.fluid import core
from proa.compat.fluid._declared import Parameter
from proa.device import CPUPlace, CUDAPinnedPlace, is_compiled_with_cuda
from proa.utils import unique_name

__all__ = [
    "Program", "Block", "Operator", "Variable", "Parameter", "ParamBase", "default_main_program",
    "default_startup_program", "program_guard", "name_scope", "switch_main_program", "switch_startup_program",
    "in_dygraph_mode", "cpu_places", "cuda_places", "cuda_pinned_places", "is_compiled_with_cuda", "require_version",
    "device_guard", "get_flags", "set_flags", "grad_var_name", "convert_np_dtype_to_dtype_", "core", "unique_name",
]  # fmt: skip

_current_expected_place = CPUPlace


def switch_main_program(program: Program) -> Program:
    """Make `program` the default main program, and return the one so far."""
    earlier, startup = _program._defaults[-1]
    _program._defaults[-1] = program, startup
    return earlier


def switch_startup_program(program: Program) -> Program:
    """Make `program` the default startup program, and return the one so far."""
    main, earlier = _program._defaults[-1]
    _program._defaults[-1] = main, program
    return earlier


def _manual_program_seed(seed: int) -> None:
    """Set `random_seed` of the default programs, and of all that are made from now on."""
    default_startup_program().random_seed = seed
    default_main_program().global_seed(seed)


def cuda_pinned_places(device_count: int | None = None) -> list[CUDAPinnedPlace]:
    """As many places of pinned memory as `cpu_places` gives."""
    return [CUDAPinnedPlace() for _ in cpu_places(device_count)]


def grad_var_name(var_name: str) -> str:
    """The name of a variable's gradient."""
    return f"{var_name}@GRAD"


@contextlib.contextmanager
def device_guard(device: str | None = None) -> Iterator[None]:
    """Has no effect: a program runs on one device."""
    if device not in (None, "", "cpu", "gpu"):
        raise ValueError(f"device_guard: device must be 'cpu' or 'gpu', got {device!r}.")
    yield


def require_version(min_version: str, max_version: str | None = None) -> None:
    """Raise unless the release that proa follows, or the 2.0 beta, which the dialect covers too, is in this range."""

    def parsed(text: Any) -> tuple[int, ...]:
        if not isinstance(text, str):
            raise TypeError(f"require_version: expected a version such as '1.6.0', got {text!r}.")
        return (*map(int, text.split(".")), 0, 0)[:3]

    low, high = parsed(min_version), parsed("99" if max_version is None else max_version)
    if not any(low <= release <= high for release in (_release.of("paddle"), _release.FLUID, (2, 0, 0))):
        raise RuntimeError(
            f"require_version: the program needs Paddle {min_version} to {max_version or 'any later'}. Say which "
            f"release to follow with `proa run --as paddle=={min_version}`."
        )


def _clone_variable(block: Block, var: Variable, force_persistable: bool = True) -> Variable:
    """A variable of `block` with the name of `var`. If it is persistable, programs share its value by that name."""
    if var.persistable:
        shared: Variable = block.program._adopted(var)
        return shared
    return block.create_var(var.name, var._shape, var.dtype, var.lod_level, force_persistable, is_data=var.is_data)


Block._clone_variable = _clone_variable  # type: ignore[attr-defined]


def _get_var(name: str, program: Program | None = None) -> Variable:
    return (program or default_main_program()).global_block().var(name)
