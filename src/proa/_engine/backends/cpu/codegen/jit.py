"""Turns a builder's function into machine code, through the disk cache."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import itertools
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from proa._engine.backends.cpu import cache, host
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.ir import profile

# Kernels are written with their vectors and their unrolling, so these do as well as LLVM's O2, in a fifth of its time.
_PASSES = ("sroa", "new_gvn", "instruction_combine", "simplify_cfg", "loop_rotate")
_OPTIONS = _PASSES, "position independent"  # part of the cache key
# Windows has only LLVM's older linker, which may put an object's sections far apart. Code there uses whole addresses.
_HAS_JITLINK = sys.platform != "win32"
_library_numbers = itertools.count()


class Kernel(NamedTuple):
    address: int
    arguments: tuple[str, ...]  # names of the words that it reads, in order


def generated(generator: Callable[..., Builder]) -> Callable[..., Kernel]:
    """Decorate a function that builds code from hashable options. It then gives the loaded kernel."""

    @functools.cache
    def for_target(target: host.Target, *options: Any) -> Kernel:
        code = generator(*options)
        name = generator.__name__.strip("_")
        return Kernel(_load(name, code.source(name), code.imports), tuple(code.arguments))

    return functools.wraps(generator)(lambda *options: for_target(host.target(), *options))


def address_in(library: ctypes.CDLL, name: str) -> int:
    return ctypes.cast(library[name], ctypes.c_void_p).value or 0


def immortal(thing: Any) -> Any:
    """Never free `thing`: the pool's threads may still be using it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


@functools.cache
def _machine(target: host.Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    model = {"reloc": "pic", "codemodel": "small"} if _HAS_JITLINK else {"reloc": "static", "codemodel": "jitdefault"}
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, jit=True, **model)


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return immortal(llvm.create_lljit_compiler(use_jit_link=_HAS_JITLINK))


def optimized(source: str, target: host.Target) -> Any:
    machine = _machine(target)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
    return module


def settings() -> tuple[Any, ...]:
    """All but its source that an object's code depends on."""
    return llvm.llvm_version_info, host.target(), _OPTIONS


def compiled(source: str) -> bytes:
    start, target = time.perf_counter_ns(), host.target()
    code: bytes = _machine(target).emit_object(optimized(source, target))
    if profile.active:
        profile.active.add("compiling", start, time.perf_counter_ns())
    return code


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


def _load(name: str, source: str, imports: Mapping[str, int]) -> int:
    key = hashlib.sha256(repr((source, *settings())).encode()).hexdigest()
    if (code := cache.load(key)) is None:
        cache.store(key, code := compiled(source))
    return link([code], [name], imports)[name]
