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


class PaddleTensor:
    """An array with a name and the offsets of its sequences, for `AnalysisPredictor.run`."""

    def __init__(self, data: Any = (), name: str = "", lod: Sequence[Sequence[int]] = (), copy: bool = True) -> None:
        self._array, self.name, self.lod = np.array(data), name, [list(level) for level in lod]
        self.shape = list(self._array.shape)

    __slots__ = ("_array", "lod", "name", "shape")

    @property
    def dtype(self) -> PaddleDType:
        """The element type."""
        return PaddleDType[self._array.dtype.name.upper()]

    @property
    def data(self) -> _Elements:
        """The elements."""
        return _Elements(self._array)

    def as_ndarray(self) -> np.ndarray:
        """The array, in `shape`."""
        return self._array.reshape(self.shape)


class _Elements:
    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    def tolist(self, dtype: str = "") -> list[Any]:
        return self._array.ravel().tolist()

    float_data = int64_data = int32_data = tolist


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


def create_paddle_predictor(config: inference.Config) -> AnalysisPredictor:
    """Load the model that `config` names."""
    return AnalysisPredictor(config)
