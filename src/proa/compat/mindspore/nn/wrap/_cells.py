"""Cells that join a network with its loss, its gradient and its optimizer."""

from __future__ import annotations

from typing import Any

from proa._engine.core.tensor import wrap
from proa._engine.core.value import Value
from proa._engine.ir import dtypes
from proa.compat.mindspore._autograd import loss_and_gradients
from proa.compat.mindspore._gradients import GradOperation
from proa.compat.mindspore._parameter import Parameter, ParameterTuple
from proa.compat.mindspore._tensor import Tensor, shell
from proa.compat.mindspore.nn._cell import Cell, cast_floats
from proa.compat.mindspore.nn.layer._basic import Identity
from proa.compat.mindspore.nn.optim._built_in import apply_gradients
from proa.compat.mindspore.nn.wrap._reducer import DistributedGradReducer
from proa.compat.mindspore.ops._composite import HyperMap
from proa.compat.mindspore.ops._state import assign
from proa.compat.mindspore.parallel._utils import (
    _get_device_num,
    _get_gradients_mean,
    _get_parallel_mode,
    _is_data_parallel,
)

__all__ = ["WithLossCell", "WithEvalCell", "WithGradCell", "ForwardValueAndGrad", "TrainOneStepCell", "ParameterUpdate"]


class WithLossCell(Cell):
    """loss_fn(backbone(data), label)."""

    def __init__(self, backbone: Any, loss_fn: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone, self._loss_fn = backbone, loss_fn

    @property
    def backbone_network(self) -> Any:
        """The network without its loss."""
        return self._backbone

    def construct(self, data: Any, label: Any) -> Any:
        backbone, loss_fn = self._backbone, self._loss_fn
        output = backbone.construct(data) if getattr(backbone, "_is_plain", False) else backbone(data)
        return loss_fn.construct(output, label) if getattr(loss_fn, "_is_plain", False) else loss_fn(output, label)


class WithEvalCell(Cell):
    """Gives the loss, the network's output and the label, the last two in float32 with `add_cast_fp32`."""

    def __init__(self, network: Any, loss_fn: Any, add_cast_fp32: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self._network, self._loss_fn, self.add_cast_fp32 = network, loss_fn, add_cast_fp32

    def construct(self, data: Any, label: Any) -> tuple[Any, Any, Any]:
        outputs = self._network(data)
        if self.add_cast_fp32:
            outputs, label = cast_floats((outputs, label), dtypes.float32)
        return self._loss_fn(outputs, label), outputs, label


class ForwardValueAndGrad(Cell):
    """Gives the output of `network` and the gradients that `GradOperation` would, from one forward pass."""

    def __init__(
        self, network: Any, weights: Any = None, get_all: bool = False, get_by_list: bool = False,
        sens_param: bool = False,
    ) -> None:  # fmt: skip
        super().__init__(auto_prefix=False)
        if get_by_list and weights is None:
            raise TypeError("ForwardValueAndGrad: get_by_list needs weights.")
        self.network, self.weights, self.grad = network, weights, GradOperation(get_all, get_by_list, sens_param)

    def construct(self, *inputs: Any) -> tuple[Any, Any]:
        run, grads = self.grad._value_and_grad(self.network, self.weights, inputs, {})
        return run.value(), grads


class WithGradCell(Cell):
    """Gives the gradients of `network`, or of `loss_fn` after it, for its trainable parameters."""

    def __init__(self, network: Cell, loss_fn: Any = None, sens: Any = None) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.sens = network, sens
        self.network_with_loss = (network if loss_fn is None else WithLossCell(network, loss_fn)).set_train()
        self.weights = ParameterTuple(network.trainable_params())
        self.grad = GradOperation(get_by_list=True, sens_param=True)

    def construct(self, *inputs: Any) -> Any:
        return self.grad(self.network_with_loss, self.weights)(*inputs, self.sens)


class TrainOneStepCell(Cell):
    """One step: the loss that `network` gives, its gradients times `sens`, and `optimizer`. It returns the loss."""

    def __init__(self, network: Cell, optimizer: Any, sens: Any = None, return_grad: bool = False) -> None:
        super().__init__(auto_prefix=False)
        self.network, self.optimizer, self.weights = network.set_grad(), optimizer, optimizer.parameters
        self.sens, self.return_grad = 1.0 if sens is None else sens, return_grad
        # The rest is what subclasses with a `construct` of their own expect.
        self.grad = GradOperation(get_by_list=True, sens_param=True)
        self.grad_no_sens, self.hyper_map = GradOperation(get_by_list=True), HyperMap()
        self.parallel_mode, self.reducer_flag = _get_parallel_mode(), _is_data_parallel()
        self.mean, self.degree = _get_gradients_mean(), _get_device_num() if self.reducer_flag else 1
        self.grad_reducer = DistributedGradReducer(self.weights) if self.reducer_flag else Identity()

    def _reduced(self, grads: list[Value]) -> list[Value]:
        if type(self.grad_reducer) is Identity:
            return grads
        return [grad._tensor._value for grad in self.grad_reducer(tuple([shell(wrap(value)) for value in grads]))]

    def construct(self, *inputs: Any) -> Any:
        loss, grads = loss_and_gradients(self.network, inputs, self.weights, self.sens)
        if type(self.grad_reducer) is not Identity:
            grads = self._reduced(grads)
        if self.return_grad:
            loss = loss, {weight.name: shell(wrap(value)) for weight, value in zip(self.weights, grads)}
        apply_gradients(self.optimizer, grads)
        return loss


class ParameterUpdate(Cell):
    """Assigns its input to `param`."""

    def __init__(self, param: Parameter) -> None:
        super().__init__(auto_prefix=False)
        self._param = param

    def construct(self, x: Tensor) -> Tensor:
        assign(self._param, x)
        return x


class _VirtualDatasetCell(Cell):
    """Marks where the original divides a batch among the parts of a model. Here it only calls `backbone`."""

    def __init__(self, backbone: Any) -> None:
        super().__init__(auto_prefix=False)
        self._backbone = backbone

    def construct(self, *inputs: Any) -> Any:
        return self._backbone(*inputs)
