"""The devices that XLA can reach. The driver counts the GPUs, so JAX is imported only to use one."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator, Sequence
from typing import Any

from proa._engine.extras import install_hint

_DRIVERS = ("/dev/nvidiactl", "/dev/dxg")  # The second is that of Windows, seen from WSL.
_NO_DEVICE = 100  # CUDA's status when every GPU is hidden
_MEMORY_FRACTION = "0.95"  # The rest is for CUDA itself and its libraries. XLA's default is 0.75.

opened: dict[int, Any] = {}  # JAX's devices, by their numbers among the visible GPUs
failure: str | None = None  # why CUDA is installed and cannot be used


class CudaError(RuntimeError):
    """The driver or JAX's plug-in has failed."""


def has_gpu_hardware() -> bool:
    """Whether an NVIDIA driver shows a GPU that this process may use."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")
    return not is_hidden and any(map(os.path.exists, _DRIVERS))


@functools.cache
def has_plug_in() -> bool:
    from importlib.metadata import entry_points

    return any("cuda" in plug_in.value for plug_in in entry_points(group="jax_plugins"))


@functools.cache
def _library() -> Any:
    return ctypes.CDLL("libcuda.so.1")


def ask_driver(function: str, answer: Any, *arguments: Any) -> Any:
    """What a function of the driver writes to `answer`, its first argument. This opens no GPU."""
    if status := _library().cuInit(0) or getattr(_library(), function)(ctypes.pointer(answer), *arguments):
        if status == _NO_DEVICE and function == "cuDeviceGetCount":
            return 0
        _library().cuGetErrorString(status, ctypes.pointer(text := ctypes.c_char_p()))
        raise CudaError(f"the driver reports error {status}, {(text.value or b'unknown').decode()}")
    return answer.value


@functools.cache
def _visible() -> int:
    global failure
    try:
        return int(ask_driver("cuDeviceGetCount", ctypes.c_int()))
    except (OSError, CudaError) as error:
        failure = str(error)
        return 0


def count() -> int:
    """The number of GPUs that proa can use."""
    return _visible() if failure is None and has_gpu_hardware() and has_plug_in() else 0


@contextlib.contextmanager
def _logged_errors() -> Iterator[list[BaseException]]:
    """JAX only logs what a plug-in raises, and then says that the plug-in is not installed."""
    errors: list[BaseException] = []
    import logging  # which `import proa` would otherwise wait for

    def collect(record: logging.LogRecord) -> bool:
        if record.exc_info and record.exc_info[1]:
            errors.append(record.exc_info[1])
        return "is not installed" not in record.getMessage()

    logger = logging.getLogger("jax._src.xla_bridge")
    logger.addFilter(collect)
    try:
        yield errors
    finally:
        logger.removeFilter(collect)


def open_gpus(numbers: Sequence[int]) -> None:
    """Start XLA on these GPUs and no others, or set `failure`. JAX allows that once in a process."""
    global failure
    if opened or failure:
        return
    # Memory is taken as it is needed, so that a GPU can be shared.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if not os.environ.get("XLA_PYTHON_CLIENT_MEM_FRACTION"):  # the older name; JAX refuses both together
        os.environ.setdefault("XLA_CLIENT_MEM_FRACTION", _MEMORY_FRACTION)
    numbers = sorted(set(numbers))
    with _logged_errors() as errors:
        try:
            import jax

            jax.config.update("jax_cuda_visible_devices", ",".join(map(str, numbers)))
            found = jax.local_devices(backend="cuda")
        except (ImportError, RuntimeError) as error:
            failure = str(errors[0] if errors else error)
            return
    # There are more if the program has started JAX itself.
    opened.update(zip(numbers, found) if len(found) == len(numbers) else {gpu.local_hardware_id: gpu for gpu in found})


def find(name: str) -> Any:
    """JAX's device for "xla:cpu", or for a "gpu:N" that is open."""
    if name != "xla:cpu":
        return opened[int(name.partition(":")[2])]
    try:
        import jax
    except ImportError as error:
        raise ImportError(f"The device 'xla:cpu' needs JAX. {install_hint('xla')}") from error
    return jax.local_devices(backend="cpu")[0]


def wait(name: str) -> None:
    """A device runs its work in order, so it has finished when one more op has."""
    import jax

    (jax.device_put(0, find(name)) + 1).block_until_ready()
