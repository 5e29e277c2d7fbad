"""Runs a saved model through named handles."""

from __future__ import annotations

import copy
import enum
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import version
from proa._engine.core.recorder import peek
from proa._engine.core.tensor import Tensor as Eager
from proa._engine.core.tensor import from_array, wrap
from proa._lib.files import journal
from proa._lib.files.errors import FormatError
from proa._lib.mode import eagerly
from proa._lib.programs import model_file
from proa._lib.programs.finding import GRAPHS, PARAMETERS, SUFFIX
from proa._lib.programs.input_spec import InputSpec
from proa._lib.programs.prediction import Prediction
from proa.inference._config import Config

_LARGE_BYTES = 1 << 20

DataType = enum.Enum("DataType", "FLOAT32 INT64 INT32 UINT8 INT8 FLOAT16 BOOL FLOAT64 BFLOAT16", start=0)
DataType.__doc__ = "The element type of a handle."
PlaceType = enum.Enum("PlaceType", "UNK CPU GPU XPU", start=-1)
PlaceType.__doc__ = "A kind of device."


def _location(config: Config) -> tuple[str, dict[str, str]]:
    """The path and the options that a model is found by."""
    folder, graph, params = config.model_dir(), config.prog_file(), config.params_file()
    if not (folder or graph):
        raise ValueError("create_predictor: the Config names no model.")
    if not params:
        return os.path.normpath(folder or graph).removesuffix(SUFFIX).removesuffix(PARAMETERS), {}
    stem = os.path.splitext(graph)[0] if graph.endswith(GRAPHS) else graph.removesuffix(SUFFIX)
    if journal.is_file(stem + SUFFIX):  # which holds its parameters
        return stem, {}
    return os.path.dirname(graph) or ".", {"model_filename": graph, "params_filename": os.path.abspath(params)}


class Tensor:
    """An input or an output of a predictor. Arrays are copied both ways."""

    def __init__(self, variable: InputSpec) -> None:
        self._spec, self._shape = variable, list(variable.shape)
        self._tensor: Eager | None = None

    def name(self) -> str:
        """The name that the predictor has for it."""
        return str(self._spec.name)

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce the shape of the next array, which is optional."""
        self._shape = list(shape)

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Keep a copy of `data` for the next runs."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: expected a NumPy array, got {type(data).__name__}.")
        self.share_external_data(from_array(data))

    def share_external_data(self, data: Eager) -> None:
        """`copy_from_cpu` for a tensor."""
        self._tensor, self._shape = wrap(data._value), list(data._value.spec.shape)

    def copy_to_cpu(self) -> np.ndarray:
        """A copy of the array."""
        if self._tensor is None:
            raise RuntimeError(f"copy_to_cpu: {self.name()!r} has no value yet. Call run() first.")
        with eagerly():
            tensor, spec = self._tensor, self._tensor._value.spec
            if spec.nbytes < _LARGE_BYTES or not spec.dtype.is_float or spec.dtype.is_half:
                return tensor.numpy()
            return peek(from_array(peek(tensor._value))._value)  # The pool's pages are warm, and nothing else has this.

    def shape(self) -> list[int]:
        """The shape of the array, or before there is one the saved shape, with -1 for any size."""
        return list(self._shape)

    def type(self) -> DataType:
        """The element type."""
        holder: Any = self._spec if self._tensor is None else self._tensor
        return DataType[holder.dtype.name.upper()]


class Predictor:
    """A saved model that is ready to run, in either mode. `create_predictor` makes one."""

    def __init__(self, config: Config) -> None:
        self._load(*_location(config))
        self._make_handles()

    def _load(self, path: str, options: dict[str, str]) -> None:
        stored, methods = model_file.load(path, **options)
        if "forward" not in methods:
            raise FormatError(f"Cannot load {path}: it has only the methods {list(methods)}.")
        self._prediction = Prediction(stored, methods["forward"])

    def _make_handles(self) -> None:
        self._inputs = {str(spec.name): Tensor(spec) for spec in self._prediction.method.inputs}
        self._outputs = {str(spec.name): Tensor(spec) for spec in self._prediction.method.outputs}

    def get_input_names(self) -> list[str]:
        """The inputs, in the saved order."""
        return list(self._inputs)

    def get_output_names(self) -> list[str]:
        """The outputs, in the saved order."""
        return list(self._outputs)

    def get_input_handle(self, name: str) -> Tensor:
        """Where to put the input of this name."""
        return _handle("input", self._inputs, name)

    def get_output_handle(self, name: str) -> Tensor:
        """Where each run leaves the output of this name."""
        return _handle("output", self._outputs, name)

    def run(self, inputs: Sequence[Eager] | None = None) -> Any:
        """Run on what the handles hold. Given tensors instead, it returns a list of tensors."""
        if inputs is not None:
            if len(inputs) != len(self._inputs):
                raise ValueError(f"Predictor.run: the model takes {list(self._inputs)}, but got {len(inputs)} tensors.")
            for handle, tensor in zip(self._inputs.values(), inputs):
                handle.share_external_data(tensor)
        if missing := [name for name, handle in self._inputs.items() if handle._tensor is None]:
            raise RuntimeError(
                f"Predictor.run: the inputs {missing} have no value. Call copy_from_cpu on their handles."
            )
        for handle in self._outputs.values():
            handle._tensor = None  # so that its memory serves this run
        results = self._prediction.run([handle._tensor for handle in self._inputs.values()])
        for handle, result in zip(self._outputs.values(), results):
            handle.share_external_data(result)
        return True if inputs is None else results

    def zero_copy_run(self) -> bool:
        """Run on what the handles hold."""
        return bool(self.run())

    def clone(self) -> Predictor:
        """A predictor with the same parameters and handles of its own, for another thread."""
        twin = copy.copy(self)
        twin._make_handles()
        return twin

    def clear_intermediate_tensor(self) -> None:
        """Accepted without effect: a run keeps nothing but its outputs."""

    try_shrink_memory = clear_intermediate_tensor


def _handle(kind: str, handles: dict[str, Tensor], name: str) -> Tensor:
    if name not in handles:
        raise ValueError(f"The model has no {kind} {name!r}; it has {list(handles)}.")
    return handles[name]


class PredictorPool:
    """`size` predictors that share their parameters."""

    def __init__(self, config: Config, size: int = 1) -> None:
        first = Predictor(config)
        self._predictors = [first.clone() for _ in range(size)]

    def retrieve(self, index: int) -> Predictor:
        """One of the predictors."""
        return self._predictors[index]

    retrive = retrieve  # as Paddle 2 spelled it


def create_predictor(config: Config) -> Predictor:
    """Load the model that `config` names.

    >>> paddle.jit.save(paddle.nn.Linear(4, 2), "net", [paddle.static.InputSpec([None, 4], name="x")])
    >>> predictor = paddle.inference.create_predictor(paddle.inference.Config("net.pdmodel", "net.pdiparams"))
    >>> predictor.get_input_handle("x").copy_from_cpu(np.ones((3, 4), "float32"))
    >>> _ = predictor.run()
    >>> predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu().shape
    (3, 2)
    """
    return Predictor(config)


def get_version() -> str:
    """The release that proa follows, in the lines that Paddle gives."""
    return f"version: {version.full_version}\ncommit: {version.commit}\nbranch: HEAD\n"


def get_trt_compile_version() -> tuple[int, int, int]:
    """Zeros, since proa does not use TensorRT."""
    return 0, 0, 0


get_trt_runtime_version = get_trt_compile_version
