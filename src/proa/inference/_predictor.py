"""Runs a saved model through named handles."""

from __future__ import annotations

import copy
import enum
import glob
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa import static, version
from proa._engine.core.tensor import Tensor as Eager
from proa._lib.files import journal
from proa._lib.files.errors import MissingFileError
from proa._lib.mode import eagerly
from proa._lib.programs.model_file import SUFFIX
from proa.inference._config import Config

DataType = enum.Enum("DataType", "FLOAT32 INT64 INT32 UINT8 INT8 FLOAT16 BOOL FLOAT64 BFLOAT16", start=0)
DataType.__doc__ = "The element type of a handle."
PlaceType = enum.Enum("PlaceType", "UNK CPU GPU XPU", start=-1)
PlaceType.__doc__ = "A kind of device."

_STANDS_FOR_PREFIX = (SUFFIX, ".pdmodel", ".json", ".pdiparams")


def _prefix(path: str) -> str:
    return os.path.normpath(next((path.removesuffix(end) for end in _STANDS_FOR_PREFIX if path.endswith(end)), path))


def _location(config: Config) -> tuple[str, dict[str, str]]:
    """The path and the options that `static.load_inference_model`, which knows the formats, finds the model by."""
    folder, graph, params = config.model_dir(), config.prog_file(), config.params_file()
    if os.path.isdir(folder):
        if journal.is_file(os.path.join(folder, "__model__")):  # Paddle 1.x, with a file for each parameter
            return folder, {}
        found = sorted(glob.glob(f"*{SUFFIX}", root_dir=folder))
        if len(found) != 1:
            raise MissingFileError(f"create_predictor: expected one *{SUFFIX} in {folder}, found {found}.")
        return _prefix(os.path.join(folder, found[0])), {}
    if not (folder or graph):
        raise ValueError("create_predictor: the Config names no model.")
    prefix = _prefix(folder or graph)
    if not params or _prefix(params) == prefix:
        return prefix, {}
    if journal.is_file(graph) and not graph.endswith(_STANDS_FOR_PREFIX):  # Paddle 1.x, with the parameters in one file
        return os.path.dirname(graph) or ".", {
            "model_filename": os.path.basename(graph), "params_filename": os.path.abspath(params),
        }  # fmt: skip
    raise ValueError(
        f"create_predictor: {graph} and {params} have different prefixes, but proa keeps a graph and its parameters "
        f"in one file, {prefix}{SUFFIX}."
    )


class Tensor:
    """An input or an output of a predictor. Arrays are copied both ways."""

    def __init__(self, variable: Any) -> None:
        self._variable, self._shape = variable, list(variable._declared[0] if variable._declared else variable.shape)
        self._array: np.ndarray | None = None

    def reshape(self, shape: Sequence[int]) -> None:
        """Announce the shape of the next array, which is optional."""
        self._shape = list(shape)

    def copy_from_cpu(self, data: np.ndarray) -> None:
        """Keep a copy of `data` for the next runs."""
        if not isinstance(data, np.ndarray):
            raise TypeError(f"copy_from_cpu: expected a NumPy array, got {type(data).__name__}.")
        self._array, self._shape = data.copy(), list(data.shape)

    def share_external_data(self, data: Eager) -> None:
        """`copy_from_cpu` for a tensor."""
        self.copy_from_cpu(data.numpy())

    def copy_to_cpu(self) -> np.ndarray:
        """A copy of the array."""
        if self._array is None:
            raise RuntimeError(f"copy_to_cpu: {self._variable.name!r} has no value yet. Call run() first.")
        return self._array.copy()

    def shape(self) -> list[int]:
        """The shape of the array, or before there is one the saved shape, with -1 for any size."""
        return list(self._shape)

    def type(self) -> DataType:
        """The element type that the model was saved with."""
        return DataType[self._variable.dtype.name.upper()]


class Predictor:
    """A saved model that is ready to run, in either mode. `create_predictor` makes one."""

    def __init__(self, config: Config) -> None:
        path, options = _location(config)
        self._executor = static.Executor()
        self._scope = static.Scope()
        with static.scope_guard(self._scope):
            self._program, self._feeds, self._fetches = static.load_inference_model(path, self._executor, **options)
        self._make_handles()

    def _make_handles(self) -> None:
        self._inputs = {name: Tensor(self._program.global_block().var(name)) for name in self._feeds}
        self._outputs = {f"fetch_name_{index}": Tensor(variable) for index, variable in enumerate(self._fetches)}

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
                raise ValueError(f"Predictor.run: the model takes {self._feeds}, but got {len(inputs)} tensors.")
            for handle, tensor in zip(self._inputs.values(), inputs):
                handle.share_external_data(tensor)
        if missing := [name for name, handle in self._inputs.items() if handle._array is None]:
            raise RuntimeError(
                f"Predictor.run: the inputs {missing} have no value. Call copy_from_cpu on their handles."
            )
        feed = {name: handle._array for name, handle in self._inputs.items()}
        results = self._executor.run(self._program, feed, self._fetches, scope=self._scope, return_numpy=False)
        with eagerly():
            for handle, result in zip(self._outputs.values(), results):
                handle._array, handle._shape = result.numpy(), result.shape
        return True if inputs is None else results

    def clone(self) -> Predictor:
        """A predictor with the same parameters and handles of its own, for another thread."""
        twin = copy.copy(self)
        twin._executor = static.Executor()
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
