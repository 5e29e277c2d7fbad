"""Runs a block of a test under one setting of the engine, and compares results.

Each context runs what is pending before it begins and before it ends, and then restores the old setting.
"""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from proa._engine import backends
from proa._engine.backends.cpu import host
from proa._engine.core import recorder
from proa._engine.core.autograd import leaves
from proa._engine.core.autograd.backward import backward
from proa._engine.core.autograd.tape import edge
from proa._engine.core.tensor import from_array, spec_of, zeros_like
from proa._engine.core.trie import trie
from proa._lib import gpus

WIDTHS = (4, 8, 16)
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
needs_links = pytest.mark.skipif(sys.platform == "win32", reason="Windows lets only administrators make links")
INTERRUPTED = 0xC000013A if sys.platform == "win32" else -signal.SIGINT  # the status of a Python that Ctrl-C has ended
XLA = os.environ.get("PROA_TEST_DEVICE", "xla:cpu")  # or "gpu:0"
MODES = ("immediate", "op by op", "fused")


def not_on_windows(lacking):
    return pytest.mark.skipif(sys.platform == "win32", reason=f"Windows has no {lacking}")


def assert_alike(found, wanted, **tolerances):
    """With the same shape and dtype too, which NumPy 1 cannot be asked to check."""
    assert (found.shape, found.dtype) == (np.shape(wanted), np.asarray(wanted).dtype)
    np.testing.assert_allclose(found, wanted, **tolerances)


def _forget():
    host.target.cache_clear()
    host.thread_count.cache_clear()
    trie.clear()


@contextlib.contextmanager
def _switched(patch):
    recorder.synchronize()
    try:
        with patch:
            _forget()
            try:
                yield
            finally:
                recorder.synchronize()
    finally:
        _forget()


def vector_width(lanes):
    return _switched(mock.patch.dict(os.environ, PROA_VECTOR_WIDTH=str(lanes)))


def threads(count):
    return _switched(mock.patch.dict(os.environ, PROA_THREADS=str(count)))


@contextlib.contextmanager
def backend(name):
    if name.startswith("gpu"):
        assert gpus.usable([0]), f"PROA_TEST_DEVICE asks for a GPU.{gpus.why()}"
    with _switched(mock.patch.object(backends, "current", name)):
        backends.switch(name)
        yield


@contextlib.contextmanager
def mode(name):
    """One of `MODES`. The tier holds for every graph in the block, however often it has been seen."""
    assert name in MODES
    make_plan = backends.make_plan

    def in_tier(graph, spare, *, whole):
        return make_plan(graph, spare, whole=name == "fused")

    with (
        _switched(mock.patch.object(recorder, "immediate", name == "immediate")),
        _switched(mock.patch.object(backends, "make_plan", in_tier)),
    ):
        yield


def tensor(array, order=None, *, leaf=False):
    """A tensor of `array` with its axes in memory in `order`. A floating-point `leaf` wants a gradient."""
    result = from_array(np.asarray(array), order)
    result.stop_gradient = not (leaf and result.dtype.is_float)
    return result


def leaf_gradients(outputs, inputs, seed=0):
    """The gradients of those `inputs` that want one, by `backward` from seeded noise on `outputs`."""
    rng, roots = np.random.default_rng(seed), [out for out in outputs if not out.stop_gradient]
    noise = [tensor(rng.standard_normal(out.shape).astype(out.dtype.numpy), spec_of(out).order) for out in roots]
    if roots:
        backward([edge(out) for out in roots], [grad._value for grad in noise], False)
    found = [(x, leaves.get_grad(x)) for x in inputs if not x.stop_gradient]
    return [zeros_like(x) if grad is None else grad for x, grad in found]


def differences(function, x, step=1e-6):
    """The whole gradient of a function from a float64 array to a number, by central differences."""
    steps = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([(function(x + each) - function(x - each)) / (2 * step) for each in steps], x.shape)


def _is_float(array):
    return "float" in array.dtype.name


def _assert_all(agrees, actual, expected, what):
    if not agrees.all():
        first = tuple(map(int, np.argwhere(~agrees)[0]))
        raise AssertionError(
            f"{what}: {(~agrees).sum()} of {agrees.size} elements of {actual.dtype}{list(actual.shape)} differ; "
            f"at {first} there is {actual[first]!r}, not {expected[first]!r}"
        )


def assert_same_bits(actual, expected, what=""):
    """Zeros must have the same sign. Any NaN is as good as another."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    bits = f"u{actual.dtype.itemsize}"
    with np.errstate(all="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    _assert_all((actual.view(bits) == expected.view(bits)) | both_nan, actual, expected, what)


def assert_close(actual, expected, tolerance, what="", *, floor=None):
    """Errors count against each element's size plus `floor`, by default the largest one's. Integers must be equal."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    if not _is_float(actual):
        return assert_same_bits(actual, expected, what)
    with np.errstate(all="ignore"):
        a, b = actual.astype(np.float64), expected.astype(np.float64)
        floor = abs(b[np.isfinite(b)]).max(initial=0) if floor is None else floor
        near = np.isfinite(b) & (abs(a - b) <= tolerance * abs(b) + tolerance * floor)
    _assert_all(near | (a == b) | (np.isnan(a) & np.isnan(b)), actual, expected, what)


def start_python(code, *arguments, **variables):
    """Another Python on the CPU back end that can import the tests' modules. A variable set to None is unset."""
    path = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "PROA_BACKEND": "cpu"} | variables
    return subprocess.Popen(
        [sys.executable, "-X", "faulthandler", "-c", code, *map(str, arguments)],
        env={name: str(value) for name, value in environment.items() if value is not None},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process, timeout=600):
    """What a process printed, once it has ended well."""
    try:
        out, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == 0, f"exit status {process.returncode}\n{out[-500:]}\n{errors[-4000:]}"
    return out
