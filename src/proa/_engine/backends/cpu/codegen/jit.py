"""Turns a builder's function into machine code, through the disk cache."""

from __future__ import annotations

import ctypes
import functools
import hashlib
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import llvmlite.binding as llvm

from proa._engine.backends.cpu import cache, host
from proa._engine.backends.cpu.codegen.builder import Builder
from proa._engine.ir import profile

# Kernels are written with their vectors and their unrolling, so these do as well as LLVM's O2, in a fifth of its time.
_PASSES = ("sroa", "new_gvn", "instruction_combine", "simplify_cfg", "loop_rotate")
_OPTIONS = _PASSES, "position independent"  # part of the cache key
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
        return Kernel(_load(name, code.source(name), target), tuple(code.arguments))

    return functools.wraps(generator)(lambda *options: for_target(host.target(), *options))


def immortal(thing: Any) -> Any:
    """Never free `thing`: the pool's threads may still be using it while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


@functools.cache
def _machine(target: host.Target) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2, reloc="pic", codemodel="small", jit=True
    )


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return immortal(llvm.create_lljit_compiler(use_jit_link=True))


def optimized(source: str, target: host.Target) -> Any:
    machine = _machine(target)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    passes = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2)))
    return module


def _load(name: str, source: str, target: host.Target) -> int:
    key = hashlib.sha256(repr((source, llvm.llvm_version_info, target, _OPTIONS)).encode()).hexdigest()
    if (code := cache.load(key)) is None:
        start = time.monotonic_ns()
        code = _machine(target).emit_object(optimized(source, target))
        cache.store(key, code)
        if profile.active:
            profile.active.add("compiling", start, time.monotonic_ns())
    builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process().export_symbol(name)
    address: int = immortal(builder.link(_engine(), f"kernel{next(_library_numbers)}"))[name]
    return address
