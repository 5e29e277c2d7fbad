"""LLVM, through llvmlite: from source to object code, and from that to addresses."""

from __future__ import annotations

import ctypes
import functools
import itertools
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from proa._engine.backends.cpu import host

# Kernels are written with their vectors and their unrolling, so these do as well as LLVM's O2, in a fifth of its time.
_PASSES = ("sroa", "new_gvn", "instruction_combine", "simplify_cfg", "loop_rotate")
# Windows has only LLVM's older linker, which may put an object's sections far apart. Code there uses whole addresses.
_HAS_JITLINK = sys.platform != "win32"
_MODEL = {"reloc": "pic", "codemodel": "small"} if _HAS_JITLINK else {"reloc": "static", "codemodel": "jitdefault"}

_idle: defaultdict[host.Target, list[Any]] = defaultdict(list)  # A machine serves one thread at a time.
_library_numbers = itertools.count()


def settings() -> tuple[Any, ...]:
    """All but its source that an object's code depends on."""
    return llvm.llvm_version_info, host.target(), _PASSES, _MODEL


def address_in(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def immortal(thing: Any) -> Any:
    """Never free `thing`: the pool's threads may still be using it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return immortal(llvm.create_lljit_compiler(use_jit_link=_HAS_JITLINK))


def _unlocked(name: str, *arguments: Any) -> Any:
    """llvmlite's lock guards the global context. Work in a context of its own can go on beside other threads'."""
    return getattr(ffi.lib, name)._cfn(*arguments)


def compiled(source: str, target: host.Target) -> bytes:
    _engine()
    try:
        machine = _idle[target].pop()
    except IndexError:
        machine = llvm.Target.from_triple(target.triple).create_target_machine(
            target.cpu, target.features, jit=True, **_MODEL
        )
    image = _compiled_by(machine, source)
    _idle[target].append(machine)
    return image


def _compiled_by(machine: Any, source: str) -> bytes:
    module = llvm.parse_assembly(source, llvm.create_context())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    _unlocked("LLVMPY_RunNewModulePassManager", passes, module, builder)
    with ffi.OutputString() as error:
        if not (memory := _unlocked("LLVMPY_TargetMachineEmitToMemory", machine, module, 1, error)):
            raise RuntimeError(str(error))
    try:
        return ctypes.string_at(ffi.lib.LLVMPY_GetBufferStart(memory), ffi.lib.LLVMPY_GetBufferSize(memory))
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(memory)


def link(images: Iterable[bytes], exports: Iterable[str], imports: Mapping[str, int]) -> dict[str, int]:
    """Load these objects, and give the addresses of their `exports`."""
    builder, exports = llvm.JITLibraryBuilder().add_current_process(), list(exports)
    for image in images:
        builder.add_object_img(image)
    for name in exports:
        builder.export_symbol(name)
    for name, address in imports.items():
        builder.import_symbol(name, address)
    library = immortal(builder.link(_engine(), f"kernel{next(_library_numbers)}"))
    return {name: library[name] for name in exports}
