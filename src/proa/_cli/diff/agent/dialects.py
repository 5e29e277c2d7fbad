"""The few things in which Paddle and MindSpore differ, in names that the originals and proa share."""

from __future__ import annotations

import functools
import importlib
import sys
from typing import Any

import numpy as np

from .recording import Array, array_of


def found(root: Any, paths: str) -> list[Any]:
    """Those of these dotted attributes that this release has."""
    items = [functools.reduce(lambda at, name: getattr(at, name, None), p.split("."), root) for p in paths.split()]
    return [item for item in items if item is not None]


class Paddle:
    name, title = "paddle", "Paddle"
    has_tape = True  # Otherwise gradients are the results of a function, and an optimizer is a layer that takes them.

    def __init__(self) -> None:
        self.root: Any = importlib.import_module(self.name)
        if "proa" in sys.modules and self.name == "paddle" and self.is_eager():
            self.root.enable_static()  # The first time, proa looks up its functions. It must find the real ones.
            self.root.disable_static()

    @property
    def fluid(self) -> Any:
        return sys.modules.get("paddle.fluid") or sys.modules.get("proa.compat.fluid")

    def _found(self, modern: str, old: str) -> list[Any]:
        return found(self.root, modern) + found(self.fluid, old)

    def modules(self) -> list[Any]:
        return [self.root, *self._found("nn.functional linalg fft signal vision.ops static.nn", "layers dygraph nets")]

    def tensor_class(self) -> Any:
        return self._found("Tensor", "core.VarBase")[0]

    def method_names(self) -> set[str]:
        return {"astype", *(name for module in found(self.root, "tensor") for name in dir(module))}

    def layer_classes(self) -> list[Any]:
        return self._found("nn.Layer", "dygraph.Layer")

    def optimizer_classes(self) -> list[Any]:
        return self._found("optimizer.Optimizer amp.GradScaler", "optimizer.Optimizer")

    def loader_classes(self) -> list[Any]:
        return found(self.root, "io.DataLoader")

    def executor_classes(self) -> list[Any]:
        return self._found("static.Executor", "Executor")

    def random_operators(self) -> list[Any]:
        return []

    def savers(self) -> list[Any]:
        """The modules whose `save` functions write from native code."""
        return self._found("static jit", "io") + found(self.fluid, "dygraph.jit") + [self.fluid] * bool(self.fluid)

    def differentiators(self) -> list[tuple[Any, str]]:
        """What turns a function into one that gives gradients."""
        return []

    def run_eagerly(self, is_on: bool = True) -> None:
        for switch in found(self.root, "jit.enable_to_static"):
            switch(not is_on)
        for translator in found(self.fluid, "dygraph.ProgramTranslator"):
            translator().enable(not is_on)

    def is_eager(self) -> bool:
        return bool(self._found("in_dynamic_mode", "in_dygraph_mode")[0]())

    def array(self, tensor: Any) -> Array:
        if str(tensor.dtype).lower().endswith(("bfloat16", "bf16")):
            return array_of(tensor.detach().astype("float32").numpy(), "bfloat16")
        return array_of(tensor.numpy())

    def tensor(self, array: Array) -> Any:
        return self.root.to_tensor(np.array(array.elements)).astype(array.dtype).reshape(list(array.shape))

    def ones_like(self, x: Any) -> Any:
        ones = self._found("ones_like", "layers.ones_like")[0](x) if self.is_eager() else x * 0 + 1  # with its LoD
        ones.stop_gradient = True
        return ones

    def needs_gradient(self, tensor: Any) -> bool:
        return not tensor.stop_gradient

    def is_parameter(self, tensor: Any) -> bool:
        return hasattr(tensor, "trainable")

    def assign(self, tensor: Any, array: Array) -> None:
        tensor.set_value(self.tensor(array))

    def parts(self, layer: Any) -> list[Any]:
        return list(layer.named_sublayers())

    def state(self, layer: Any) -> dict[str, Any]:
        return dict(layer.state_dict())

    def gradient(self, parameter: Any) -> Array | None:
        """None for a sparse one."""
        if hasattr(parameter, "_grad_ivar") and parameter._grad_ivar() is None:
            return self.array(parameter)._replace(elements=np.zeros(parameter.shape, np.float32))
        if not hasattr(parameter, "grad"):
            elements = parameter.gradient()
            return None if isinstance(elements, tuple) else array_of(elements)
        grad = parameter._grad_ivar()
        return None if grad.is_selected_rows() else self.array(grad)

    def rate(self, optimizer: Any) -> float | None:
        getters = found(optimizer, "get_lr")  # Fluid's own would move its schedule on.
        return float(getters[0]()) if getters and not hasattr(optimizer, "current_step_lr") else None


class MindSpore(Paddle):
    name, title = "mindspore", "MindSpore"
    has_tape = False

    def modules(self) -> list[Any]:
        return found(self.root, "ops mint mint.nn.functional")

    def tensor_class(self) -> Any:
        return self.root.Tensor

    def method_names(self) -> set[str]:
        return {"astype", "view", *dir(self.root.ops)} - {"shape", "size", "dtype"}

    def layer_classes(self) -> list[Any]:
        return [self.root.nn.Cell]

    def optimizer_classes(self) -> list[Any]:
        return [self.root.nn.Optimizer]

    def loader_classes(self) -> list[Any]:
        return []

    executor_classes = savers = loader_classes

    def random_operators(self) -> list[Any]:
        return found(
            self.root.ops, "RandomChoiceWithMask StandardNormal UniformReal UniformInt Multinomial RandomShuffle"
        )

    def differentiators(self) -> list[tuple[Any, str]]:
        functions = [(module, name) for module in (self.root, self.root.ops) for name in ("grad", "value_and_grad")]
        return [*functions, (self.root.ops.GradOperation, "__call__")]

    def run_eagerly(self, is_on: bool = True) -> None:
        """A compiled graph shows nothing of its layers."""
        real = self.root.set_context
        if not isinstance(real, functools.partial):
            eager = functools.partial(lambda **given: real(**{**given, "mode": self.root.PYNATIVE_MODE}))
            self.root.set_context = self.root.context.set_context = eager
            self.root.jit = lambda function=None, *args, **kwargs: function or kwargs.get("fn") or (lambda own: own)
            eager()

    def is_eager(self) -> bool:
        return True

    def array(self, tensor: Any) -> Array:
        if tensor.dtype == getattr(self.root, "bfloat16", None):
            return array_of(tensor.astype(self.root.float32).asnumpy(), "bfloat16")
        return array_of(tensor.asnumpy())

    def tensor(self, array: Array) -> Any:
        dtype = getattr(self.root, "bool_" if array.dtype == "bool" else array.dtype)
        return self.root.Tensor(np.array(array.elements)).astype(dtype)

    def ones_like(self, x: Any) -> Any:
        return self.root.Tensor(np.ones(x.shape, np.float32)).astype(x.dtype)

    def needs_gradient(self, tensor: Any) -> bool:
        return self.is_parameter(tensor) and bool(tensor.requires_grad)

    def is_parameter(self, tensor: Any) -> bool:
        return isinstance(tensor, self.root.Parameter)

    def assign(self, tensor: Any, array: Array) -> None:
        tensor.set_data(self.tensor(array))

    def parts(self, layer: Any) -> list[Any]:
        return [(name, part) for name, part in layer.cells_and_names() if name]

    def state(self, layer: Any) -> dict[str, Any]:
        return dict(layer.parameters_and_names())

    def rate(self, optimizer: Any) -> float | None:
        """Asking would move the schedule on in some releases. The updates show it."""
        return None
