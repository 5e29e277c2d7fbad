"""Turns a model's parameters to 16 bits, with float32 master copies in its optimizer."""

from __future__ import annotations

import functools
from typing import Any

from proa._engine.core.autograd import leaves
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, wrap
from proa._engine.ir import dtypes
from proa._engine.ir.dtypes import DType
from proa._engine.ir.errors import DTypeError
from proa._lib.layers.norm import Norm
from proa._lib.state_dicts import convert
from proa.amp._auto_cast import checked_half, checked_level
from proa.nn import Layer
from proa.optimizer import LBFGS, Optimizer


def _listed(what: str, given: Any, kind: type) -> list[Any]:
    items = list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, kind):
            raise TypeError(f"decorate: {what} must be one {kind.__name__} or a list, got {type(item).__name__}.")
    return items


def _own_tensors(layer: Layer) -> list[Tensor]:
    return [*layer.parameters(include_sublayers=False), *layer.buffers(include_sublayers=False)]


def _kept_layers(layers: list[Layer], excluded: Any) -> set[Layer]:
    excluded = [] if excluded is None else list(excluded) if isinstance(excluded, list | tuple) else [excluded]
    kinds = tuple(item for item in excluded if isinstance(item, type) and issubclass(item, Layer))
    roots = _listed("excluded_layers", [item for item in excluded if item not in kinds], Layer)
    roots += [layer for layer in layers if isinstance(layer, (Norm, *kinds))]
    return {layer for root in roots for layer in root.sublayers(include_self=True)}


def _saved_as(dtype: DType, state: dict[str, Any]) -> None:
    for key, tensor in state.items():
        if isinstance(tensor, Tensor) and tensor.dtype.is_float and tensor.dtype is not dtype:
            state[key] = astype(wrap(tensor._value), dtype)
            state[key].name = tensor.name


def decorate(
    models: Any, optimizers: Any = None, level: str = "O1", dtype: Any = "float16", master_weight: bool | None = None,
    save_dtype: Any = None, master_grad: bool = False, excluded_layers: Any = None,
) -> Any:  # fmt: skip
    """At "O2", convert the models' float32 parameters and buffers to `dtype` in place. Other levels leave them.

    Norm layers stay in float32, as do `excluded_layers`, which are layers or their classes. Unless `master_weight`
    is False, the optimizers update float32 copies. With `master_grad`, gradients accumulate in float32.
    `state_dict` gives `save_dtype`. Returns `models`, or the pair if there are `optimizers`.
    """
    level, half = checked_level("decorate", level), checked_half("decorate", dtype)
    roots = _listed("models", models, Layer)
    if master_weight not in (None, True, False):
        raise TypeError(f"decorate: master_weight must be None, True or False, got {master_weight!r}.")
    if save_dtype is not None and not dtypes.as_dtype(save_dtype).is_float:
        raise DTypeError(f"decorate: save_dtype must be a floating-point type, got {save_dtype!r}.")
    if level == "O2":
        layers = [layer for root in roots for layer in root.sublayers(include_self=True)]
        kept = _kept_layers(layers, excluded_layers)
        updaters = [] if optimizers is None else _listed("optimizers", optimizers, Optimizer)
        has_masters = master_weight is None or bool(master_weight)
        if has_masters and any(isinstance(optimizer, LBFGS) for optimizer in updaters):
            raise NotImplementedError("decorate: LBFGS keeps no master weights; pass master_weight=False.")
        for optimizer in updaters:
            optimizer._multi_precision = has_masters
        shared = {tensor for layer in kept for tensor in _own_tensors(layer)}
        for layer in set(layers) - kept:
            layer._dtype = layer._dtype if layer._dtype == "float64" else half.name
        for tensor in dict.fromkeys(tensor for layer in layers for tensor in _own_tensors(layer)):
            if tensor not in shared and tensor.dtype is not dtypes.float64:
                convert(tensor, half)
                if master_grad:
                    leaves.keep_wide_grad(tensor)
    for root in roots if save_dtype is not None else ():
        for layer in root.sublayers(include_self=True):
            layer.register_state_dict_hook(functools.partial(_saved_as, dtypes.as_dtype(save_dtype)))
    return models if optimizers is None else (models, optimizers)
