"""Static mode, in which the functions of the API add calls to a program. This lists them all."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any, NoReturn

from proa._engine.core import old_rules, operators
from proa._engine.core.methods import attached
from proa._engine.core.random import default_stream
from proa._engine.core.tensor import Tensor
from proa._lib import mode
from proa._lib.parameters import Parameter
from proa._lib.programs import backward, hooks, optimize, parameters
from proa._lib.programs.layer_call import LayerCall, state_of
from proa._lib.programs.program import default_main_program
from proa._lib.programs.ragged import keeping_lod
from proa._lib.programs.record import record
from proa._lib.programs.rewriting import called
from proa._lib.programs.variable import Variable, unconverted
from proa._lib.trees import leaves
from proa.nn import functional
from proa.static import _spelled_out
from proa.static._intercept import Diversion, Handler
from proa.static._layer_data import is_described
from proa.tensor import flatten

# Every public function of these modules is recorded, and every method of `Tensor`.
_MODULES = ("tensor", "nn.functional", "linalg", "fft", "signal", "vision.ops", "geometric", "nn.quant")
_MORE = ("metric:accuracy", "_lib.ops.suppression:multiclass_nms3")
# These do not compute tensors, or must read a value, which a variable refuses.
_LEFT_ALONE = """
    manual_seed get_cuda_rng_state set_cuda_rng_state
    seed get_rng_state set_rng_state get_default_dtype set_default_dtype set_printoptions is_tensor broadcast_shape
    numpy item tolist gradient dim ndimension element_size is_contiguous contiguous cpu value get_tensor apply
    clear_grad clear_gradient requires_grad_ __init__ __len__ __iter__ __contains__ __bool__ __float__ __int__
    __index__ __format__ __repr__ __array__ __dlpack__ __dlpack_device__ __reduce__ __copy__ __deepcopy__
    __iadd__ __isub__ __imul__ __itruediv__ _share_buffer_to _share_underline_tensor_to _slice
    data_ptr _clear_data _clear _clear_dataptr _md5sum _is_shared_buffer_with _is_initialized
    _clear_to_zero_allocation to_sparse_coo to_sparse_csr
""".split()  # noqa: SIM905
# Methods of layers that are not written in public functions. Each becomes one call.
_LAYER_METHODS = {
    "MultiHeadAttention": ("forward", "compute_kv", "gen_cache"),
    "RNNCellBase": ("get_initial_states",),
    **dict.fromkeys(("SimpleRNNCell", "LSTMCell", "GRUCell", "RNN", "BiRNN", "LSTM"), ("forward",)),
}


def _is_eager_data(tensors: list[Tensor]) -> bool:
    """Whether a call has nothing to do with a program: it works on fetched or loaded tensors."""
    captured = default_main_program()._captured
    return not any(isinstance(tensor, Variable | Parameter) or tensor in captured for tensor in tensors)


def _recording(method: str) -> Handler:
    is_operator = method.startswith("__")
    name = method[2:-2] if is_operator else method

    def handler(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        is_old = is_operator and len(args) == 2 and old_rules.has_fluids_operators() and leaves(args, Variable)
        if is_old and operators.of_fluid and (found := operators.of_fluid(name, *args)) is not None:
            return found
        tensors = leaves((args, kwargs), Tensor)
        if tensors and _is_eager_data(tensors):
            draws = default_stream.draws
            with mode.eagerly():
                result = function(*args, **kwargs)
            if default_stream.draws == draws or name.endswith("_"):
                return result
            default_stream.draws = draws  # Random numbers must be new at each run.
        if any(variable.lod_level for variable in leaves(args, Variable)):
            function = keeping_lod(name, function)
        if (rules := old_rules.thread.rules | old_rules.VARIABLES) != old_rules.ALL:  # They hold for each run too.
            function = old_rules.only(rules, function)
        return record(name, function, args, kwargs)

    return handler


def _layer_call(method: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    layer, *inputs = args
    if Variable._size_of is not None and method.__qualname__ in _spelled_out.LOOPS and not is_described(layer):
        return _spelled_out.LOOPS[method.__qualname__](method, *args, **kwargs)
    name = type(layer).__name__ if method.__name__ == "forward" else method.__name__
    return record(name, LayerCall(layer, method), (state_of(layer), *inputs), kwargs)


def _custom(apply: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """A program may call the user's Python in each run, but a model file holds no code."""
    if Variable._size_of is None:
        return _recording("apply")(apply, args, kwargs)
    return _spelled_out.py_layer(*args, **kwargs)


def _as(counterpart: Callable[..., Any]) -> Handler:
    return lambda _, args, kwargs: counterpart(*args, **kwargs)


def _given_real(counterpart: Callable[..., Any]) -> Handler:
    return lambda real, args, kwargs: counterpart(real, *args, **kwargs)


def _refused(name: str, remedy: str) -> Handler:
    def handler(*_: Any) -> NoReturn:
        raise RuntimeError(f"{name} cannot be part of a static program. {remedy}{hooks.mode_hint()}")

    return handler


_COUNTERPARTS: dict[str, Handler] = {
    # These layers skip their public function to save time.
    "nn:Linear.forward": _as(lambda layer, input: functional.linear(input, layer.weight, layer.bias)),
    "nn:ReLU.forward": _as(lambda _, x: functional.relu(x)),
    "nn:Sigmoid.forward": _as(lambda _, x: functional.sigmoid(x)),
    "nn:Tanh.forward": _as(lambda _, x: functional.tanh(x)),
    "nn:Flatten.forward": _as(lambda layer, input: flatten(input, layer.start_axis, layer.stop_axis)),
    "nn:Transformer.generate_square_subsequent_mask": _as(_spelled_out.causal_mask),
    "nn._attention:additive": _as(_spelled_out.additive),
    "_lib.ops.convolution:convolve": _as(_spelled_out.convolve),
    "_lib.parameters:make_parameter": _given_real(parameters.make_parameter),
    "nn._common:_zero_row": _given_real(parameters.at_startup),
    "nn.initializer:Initializer.__call__": _given_real(parameters.initialize),
    "_lib.state_dicts:load": _given_real(parameters.load_layer_state),
    "autograd:PyLayer.apply": _custom,
    "autograd:grad": _as(backward.grad),
    "autograd:backward": _refused("backward()", "Use optimizer.minimize, static.append_backward or static.gradients."),
    "tensor:Tensor.backward": _refused("backward()", "Use optimizer.minimize or static.append_backward."),
    "tensor:Tensor.register_hook": _refused("register_hook", "Change the results of static.append_backward instead."),
    "tensor:Tensor.retain_grads": _refused("retain_grads", "Use static.gradients."),
    "optimizer._groups:Grouped.__init__": _given_real(optimize.construct),
    "optimizer:Optimizer.minimize": _as(optimize.minimize),
    "optimizer:Optimizer.backward": _as(optimize.backward),
    "optimizer:Optimizer.apply_gradients": _as(optimize.apply_gradients),
    "optimizer:Optimizer.state_dict": _as(optimize.state_dict),
    "optimizer:Optimizer.set_state_dict": _as(optimize.set_state_dict),
    "optimizer:Optimizer.step": _refused("Optimizer.step", "Call minimize(loss) once; each run then takes a step."),
    "amp:AmpScaler.scale": _refused("A loss scaler", "Use static.amp.decorate(optimizer).minimize(loss)."),
    "_lib.programs.to_static:StaticFunction.__call__": _as(
        lambda own, /, *args, **kwargs: unconverted(called(own.dygraph_function))(*args, **kwargs)
    ),
}


def _find(path: str) -> Any:
    """proa's own function, although a toolkit may have put another under its public name."""
    module, _, names = path.partition(":")
    found = functools.reduce(getattr, names.split("."), package := importlib.import_module(f"proa.{module}"))
    found = getattr(found, "__func__", found)
    if not isinstance(found, FunctionType) or _is_own(found):
        return found
    homes = [vars(own) for name, own in list(sys.modules.items()) if name.startswith(f"{package.__name__}._")]
    candidates = [home.get(names.removeprefix("Tensor.")) for home in ([attached] if "Tensor." in names else homes)]
    return next(filter(_is_own, candidates), found)


@functools.cache
def recorded() -> dict[str, FunctionType]:
    """The functions that become a call of a program, by every path that each has, such as "nn.functional:relu"."""
    paths = [f"{module}:{name}" for module in _MODULES for name in importlib.import_module(f"proa.{module}").__all__]
    paths += [f"tensor:Tensor.{name}" for name in vars(Tensor)]
    found = {path: _find(path) for path in [*(path for path in paths if _last(path) not in _LEFT_ALONE), *_MORE]}
    return {path: function for path, function in found.items() if _is_own(function)}


def _is_own(function: Any) -> bool:
    return isinstance(function, FunctionType) and function.__globals__["__name__"].startswith("proa.")


def _last(path: str) -> str:
    return path.replace(":", ".").rpartition(".")[2]


@functools.cache
def diversions() -> dict[str, Diversion]:
    """Each diverted function once, by its first path."""
    handlers = dict(_COUNTERPARTS)
    handlers |= {f"nn:{kind}.{name}": _layer_call for kind, names in _LAYER_METHODS.items() for name in names}
    for path in recorded():
        handlers.setdefault(path, _recording(_last(path)))
    found: dict[FunctionType, str] = {}
    for path in handlers:
        if isinstance(function := _find(path), FunctionType):
            found.setdefault(function, path)
    return {path: Diversion(function, handlers[path]) for function, path in found.items()}


def _switch(on: bool) -> None:
    for diversion in diversions().values():
        diversion.switch(on)
    hooks.chose_the_mode = False
    mode.leave_static = functools.partial(_switch, False) if on else None


def enable_static() -> None:
    """From now on, add calls to the default main program and return variables. An `Executor` runs the program."""
    hooks.chose_the_mode = False
    if mode.leave_static is None:
        _switch(True)


@contextlib.contextmanager
def static_mode() -> Iterator[None]:
    """Static mode for the length of a block."""
    was_static, was_chosen = mode.leave_static is not None, hooks.chose_the_mode
    enable_static()
    try:
        yield
    finally:
        (enable_static if was_static else mode.disable_static)()
        hooks.chose_the_mode = was_chosen
