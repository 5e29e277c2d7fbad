"""What the 2.0 beta had on `paddle` and `paddle.jit`, and 1.x on a tensor, under names that later changed or went."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import proa
from proa import hapi, nn
from proa import jit as later_jit
from proa._engine.core.tensor import Tensor
from proa._lib.ops.support import check_choice
from proa._lib.spellings import also
from proa.compat.fluid.dygraph import base, jit, learning_rate_scheduler, parallel
from proa.vision.models import LeNet


def _taking_configs(later: Callable[..., Any], beta: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(later)
    def either(*args: Any, **kwargs: Any) -> Any:
        is_beta = kwargs.keys() & {"model_path", "configs"} or any(type(arg) is jit.SaveLoadConfig for arg in args)
        return (beta if is_beta else later)(*args, **kwargs)

    return either


def _taking_strategy(later: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(later)
    def backward(
        self: Tensor, grad_tensor: Any = None, retain_graph: bool = False, *, backward_strategy: Any = None
    ) -> None:
        later(self, None if type(grad_tensor) is base.BackwardStrategy else grad_tensor, retain_graph)

    return backward


def _taking_activation(later: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(later)
    def construct(self: LeNet, num_classes: int = 10, classifier_activation: str | None = None) -> None:
        check_choice("LeNet", "classifier_activation", classifier_activation, (None, "softmax"))
        later(self, num_classes)
        if classifier_activation and num_classes > 0:
            self.fc.append(nn.Softmax())

    return construct


def install() -> None:
    model: Any = hapi.Model
    model.prepare, model.test_batch = also(loss_function="loss")(model.prepare), model.predict_batch
    LeNet.__init__ = _taking_activation(LeNet.__init__)  # type: ignore[method-assign]
    Tensor.backward = _taking_strategy(Tensor.backward)  # type: ignore[attr-defined]
    for name in ("save", "load"):
        setattr(later_jit, name, _taking_configs(getattr(later_jit, name), getattr(jit, name)))
    vars(later_jit).update(
        {name: getattr(jit, name) for name in ("SaveLoadConfig", "ProgramTranslator", "TracedLayer")}
    )
    names = {
        base: "to_variable BackwardStrategy", jit: "SaveLoadConfig", parallel: "prepare_context ParallelEnv",
        learning_rate_scheduler: "NoamDecay PiecewiseDecay NaturalExpDecay ExponentialDecay InverseTimeDecay "
        "PolynomialDecay CosineDecay",
    }  # fmt: skip
    vars(proa).update({name: getattr(module, name) for module, listed in names.items() for name in listed.split()})
