"""Automatic differentiation: backward passes, gradient modes and custom gradients."""

from proa.autograd import _methods as _methods
from proa.autograd._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from proa.autograd._passes import backward, grad
from proa.autograd._py_layer import PyLayer, PyLayerContext

__all__ = [
    "backward", "grad", "no_grad", "enable_grad", "set_grad_enabled", "is_grad_enabled", "PyLayer", "PyLayerContext",
]  # fmt: skip
