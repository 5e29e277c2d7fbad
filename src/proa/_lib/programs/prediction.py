"""A model that is run only for its results."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Sequence
from typing import Any

from proa._engine.core.autocast import casting
from proa._engine.core.autograd.tape import grad_mode
from proa._engine.core.recorder import Recorder, state
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.ir.errors import ShapeError
from proa._lib.mode import eagerly
from proa._lib.programs.joining import joined
from proa._lib.programs.models import Method, Stored
from proa._lib.programs.signature import check
from proa._lib.trees import flattened


class Prediction:
    def __init__(self, stored: dict[int, Stored], method: Method) -> None:
        self.method = dataclasses.replace(method, eval=joined(method.eval))
        self._values = {number: entry.tensor for number, entry in stored.items()}

    def run(self, inputs: Sequence[Any]) -> list[Tensor]:
        for spec, tensor, (_, checks_shape) in zip(self.method.inputs, inputs, self.method.feeding):
            try:
                if checks_shape:
                    check(spec, tensor, f"Predictor.run: {spec.name!r}")
            except ShapeError as error:  # Paddle's predictor goes on, and deployment scripts count on that.
                if tensor.ndim != len(spec.shape):
                    raise
                warnings.warn(
                    f"{error} Sizes that the model read when it was exported stay as they were.", stacklevel=3
                )
        with eagerly(), grad_mode(False), casting(None):
            recorder = state.recorder
            if type(recorder) is Recorder:
                recorder.at_once = True
            results: list[Tensor] = flattened(
                self.method.run(self._values, [wrap(x._value) for x in inputs], False), Tensor
            )
            recorder.run("prediction")
        return results
