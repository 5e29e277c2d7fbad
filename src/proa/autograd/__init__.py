"""Automatic differentiation: backward passes, gradient modes and custom gradients."""

from proa._lib.gradients import backward, grad
from proa._lib.jacobians import hessian, jacobian
from proa._lib.paths import provide
from proa.autograd import _methods as _methods
from proa.autograd._modes import enable_grad, is_grad_enabled, no_grad, set_grad_enabled
from proa.autograd._py_layer import PyLayer, PyLayerContext
from proa.autograd._saving import saved_tensors_hooks

Function = EagerPyLayer = LegacyPyLayer = PyLayer
FunctionCtx = EagerPyLayerContext = LegacyPyLayerContext = PyLayerContext

__all__ = [
    "backward", "grad", "no_grad", "enable_grad", "set_grad_enabled", "is_grad_enabled", "PyLayer", "PyLayerContext",
    "Function", "jacobian", "hessian", "saved_tensors_hooks",
]  # fmt: skip

provide(
    __name__,
    {
        "py_layer backward_mode function saved_tensors_hooks": __name__,
        "autograd": "proa._lib.jacobians",
        "functional": f"proa._lib.derivatives {__name__}",
    },
)
