"""The deployment API of 1.x, on `proa.inference`."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import inference, static
from proa._lib.mode import eagerly
from proa.compat.fluid import _lod_tensor

AnalysisConfig = inference.Config
PaddleDType = enum.Enum("PaddleDType", "FLOAT32 INT64 INT32 UINT8", start=0)
PaddleDType.__doc__ = "The element type of a `PaddleTensor`."


def save_op_compatible_info(program_desc: Any) -> None:
    """Has no effect: a model file has a version of its own."""


class NativeConfig:
    """A model, as `model_dir` or as `prog_file` and `param_file`. The other attributes have no effect."""

    def __init__(self) -> None:
        self.model_dir = self.prog_file = self.param_file = ""
        self.use_gpu, self.device, self.fraction_of_gpu_memory, self.specify_input_name = False, 0, -1.0, False


class PaddleBuf:
    """The bytes of a `PaddleTensor`: so many zeros, or those of an array. A list holds float32."""

    def __init__(self, data: Any = 0) -> None:
        self.reset(np.zeros(data, np.uint8) if isinstance(data, int) else data)

    def reset(self, data: Any) -> None:
        """Hold a copy of these elements."""
        self._bytes = np.array(data, None if isinstance(data, np.ndarray) else np.float32).tobytes()

    def length(self) -> int:
        """How many bytes there are."""
        return len(self._bytes)

    def empty(self) -> bool:
        """Whether there are none."""
        return not self._bytes

    def tolist(self, dtype: str) -> list[Any]:
        """The bytes, read as elements of `dtype`."""
        return np.frombuffer(self._bytes, dtype).tolist()

    def float_data(self) -> list[float]:
        """The bytes, read as float32."""
        return self.tolist("float32")

    def int64_data(self) -> list[int]:
        """The bytes, read as int64."""
        return self.tolist("int64")

    def int32_data(self) -> list[int]:
        """The bytes, read as int32."""
        return self.tolist("int32")


class PaddleTensor:
    """For `AnalysisPredictor.run`: `data` with its `dtype` and `shape`, a `name`, and the offsets of sequences."""

    __slots__ = ("data", "dtype", "lod", "name", "shape")

    def __init__(self, data: Any = (), name: str = "", lod: Sequence[Sequence[int]] = (), copy: bool = True) -> None:
        array = np.asarray(data, np.float32 if isinstance(data, tuple) and not data else None)
        self.data, self.shape = PaddleBuf(array), list(array.shape)
        self.dtype: Any = PaddleDType.__members__.get(array.dtype.name.upper(), array.dtype)  # as for a bool result
        self.name, self.lod = name, [list(level) for level in lod]

    def as_ndarray(self) -> np.ndarray:
        """The array."""
        return np.frombuffer(self.data._bytes, self.dtype.name.lower()).reshape(self.shape).copy()


class ZeroCopyTensor(inference.Tensor):
    """An input or an output, with the offsets of its sequences."""

    _lod: Sequence[Sequence[int]] = ()

    def lod(self) -> list[list[int]]:
        """The offsets by level."""
        return [list(level) for level in self._lod]

    def set_lod(self, lod: Sequence[Sequence[int]]) -> None:
        """Set the offsets by level."""
        self._lod = lod


def _handle_for(variable: Any) -> ZeroCopyTensor:
    shape, dtype = variable._declared
    return ZeroCopyTensor(static.InputSpec(shape, dtype, variable.name))


class AnalysisPredictor(inference.Predictor):
    """A saved model that is ready to run. `create_paddle_predictor` makes one."""

    _inputs: Any
    _outputs: Any

    def _load(self, path: str, options: dict[str, str]) -> None:
        """As a program, which sequences can be fed to."""
        self._scope = static.Scope()
        with static.scope_guard(self._scope):
            self._program, self._feeds, self._fetches = static.load_inference_model(path, None, **options)

    def _make_handles(self) -> None:
        self._executor, self._outputs = static.Executor(), {}
        self._inputs = {name: _handle_for(self._program.global_block().var(name)) for name in self._feeds}
        for place, variable in enumerate(self._fetches):
            name = f"{variable.name}@{place}" if variable.name in self._outputs else variable.name
            self._outputs[name] = _handle_for(variable)

    get_input_tensor, get_output_tensor = inference.Predictor.get_input_handle, inference.Predictor.get_output_handle

    def get_input_tensor_shape(self) -> dict[str, list[int]]:
        """The saved shape of each input, with -1 for any size."""
        return {name: list(handle._spec.shape) for name, handle in self._inputs.items()}

    def zero_copy_run(self) -> bool:
        """Run on what the input tensors hold."""
        feed = {
            name: _lod_tensor.holding(handle.copy_to_cpu(), handle.lod()) if handle.lod() else handle._tensor
            for name, handle in self._inputs.items()
            if handle._tensor is not None
        }
        results = self._executor.run(self._program, feed, self._fetches, scope=self._scope, return_numpy=False)
        with eagerly():
            for handle, result in zip(self._outputs.values(), map(_lod_tensor.fetched, results)):
                handle.copy_from_cpu(np.array(result))
                handle.set_lod(result.lod())
        return True

    def run(self, inputs: Sequence[PaddleTensor]) -> list[PaddleTensor]:  # type: ignore[override]
        """Run on tensors, which go by their names if all have that of an input, and otherwise in order."""
        if len(inputs) != len(self._inputs):
            raise ValueError(f"run: the model takes {list(self._inputs)}, but got {len(inputs)} tensors.")
        by_name = {tensor.name for tensor in inputs} == set(self._inputs)
        for name, tensor in zip(self._inputs, inputs):
            handle = self._inputs[tensor.name if by_name else name]
            handle.copy_from_cpu(tensor.as_ndarray())
            handle.set_lod(tensor.lod)
        self.zero_copy_run()
        return [PaddleTensor(handle.copy_to_cpu(), name, handle.lod()) for name, handle in self._outputs.items()]


def create_paddle_predictor(config: inference.Config | NativeConfig) -> AnalysisPredictor:
    """Load the model that `config` names."""
    if isinstance(config, NativeConfig):
        config = AnalysisConfig(*([config.model_dir] if config.model_dir else [config.prog_file, config.param_file]))
    return AnalysisPredictor(config)
