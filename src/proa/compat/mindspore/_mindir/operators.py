"""MindIR's operators, computed by those of `ops` and `mint`.

An operator's settings are attributes, or in later releases inputs that follow those of a call, with numbers for names.
"""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from proa.compat.mindspore import dtype as mstype
from proa.compat.mindspore import mint, ops
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.mint._functions import FUNCTIONS
from proa.compat.mindspore.ops._table import DEFINED, ROWS

TYPE_IDS = {
    30: "bool", 32: "int8", 33: "int16", 34: "int32", 35: "int64", 37: "uint8", 38: "uint16", 39: "uint32",
    40: "uint64",
    42: "float16", 43: "float32", 44: "float64", 45: "bfloat16",
}  # fmt: skip
_ENUMS = {"data_format": ["NCHW", "NHWC"], "pad_mode": ["pad", "same", "valid"], "reduction": ["sum", "mean", "none"]}
_WITH_EFFECTS = re.compile(r"Custom|Print|.*Summary|HookBackward|InsertGradientOf|WhileLoop|ForiLoop|Scan")
_PYTHONS = {
    "Add": "add", "Sub": "sub", "Mul": "mul", "Div": "truediv", "FloorDiv": "floordiv", "Mod": "mod", "Pow": "pow",
    "Eq": "eq", "Lt": "lt", "Le": "le", "Gt": "gt", "Ge": "ge", "Usub": "neg", "Uadd": "pos", "Bool": "truth",
}  # fmt: skip
_SPECIAL: dict[str, Callable[..., Any]] = {
    "MakeTuple make_list MakeList": lambda *items: items,
    "TupleGetItem tuple_getitem list_getitem ListGetItem RealTupleGetItem": operator.getitem,
    "Load Depend Return ListToTuple TupleToList TensorMove Contiguous Clone": lambda first, *rest: first,
    "UpdateState": lambda *tokens: None,
    "Switch": lambda condition, first, second: first if condition else second,
    "switch_layer": lambda index, choices: choices[int(index)],
    "Partial": functools.partial,
    "sequence_len": len,
    "BoolNot bool_not": operator.not_,
    "TensorToScalar": lambda x: x.item(),
    "TupleToTensor ListToTensor ScalarToTensor": lambda items, dtype: Tensor(items, _type(dtype)),
    "Muls": operator.mul,
    "Divs": operator.truediv,
    "AddScalar AddExt": lambda x, y, alpha=1: DEFINED["add"](x, y, alpha=alpha),
    "SubScalar SubExt": lambda x, y, alpha=1: DEFINED["sub"](x, y, alpha=alpha),
    "DivMod DivMods": lambda x, y, mode: DEFINED["div"](x, y, {None: None, 1: "trunc", 2: "floor"}[mode]),
    "ClampScalar ClampTensor": ops.clamp,
    "Max": mint.amax,
    "Min": mint.amin,
    "MaxDim": mint.max,
    "MinDim": mint.min,
    "MatMulExt": ops.matmul,
    "BatchMatMulExt": ops.bmm,
    "SumExt": lambda x, axes, keeps, dtype: FUNCTIONS["sum"](x, axes, keeps, dtype=_type(dtype)),
    "MeanExt": lambda x, axes, keeps, dtype: FUNCTIONS["mean"](x, axes, keeps, dtype=_type(dtype)),
    "FlattenExt": mint.flatten,
    "ExpandDimsView": ops.expand_dims,
    "TransposeView": ops.transpose,
    "TransposeExtView": mint.transpose,
    "BroadcastToView": ops.broadcast_to,
    "View": ops.reshape,
    "Round": lambda x, decimals=0: DEFINED["round"](x, decimals),
    "GroupNorm": lambda *inputs: (DEFINED["group_norm"](*inputs),),
    "LayerNormExt": lambda *inputs: (DEFINED["layer_norm"](*inputs),),
    **{f"Scalar{name}": getattr(operator, own) for name, own in _PYTHONS.items()},
}
_SPECIAL = {name: function for names, function in _SPECIAL.items() for name in names.split()}
_OTHER_NAMES = {"Remainder": "FloorMod", "ArgMax": "Argmax", "ArgMin": "Argmin"}


def _type(item: Any) -> Any:
    return item if item is None else mstype.pytype_to_dtype(np.dtype(TYPE_IDS.get(item, item)).type)


def _setting(name: str, item: Any) -> Any:
    if name in ("dtype", "type", "t") or name.endswith("_type"):
        return mstype.bfloat16 if item == 45 else _type(item)
    if name in _ENUMS and isinstance(item, int):
        return _ENUMS[name][item]
    if name == "output_padding" and isinstance(item, tuple):
        return item[-3:]
    return item.lower() if name == "pad_mode" else item


def _own_name(kind: str) -> str | None:
    stem = re.sub("(Tensor|Scalar)+$", "", kind)
    name = next((name for name in (kind, _OTHER_NAMES.get(stem, stem)) if name in DEFINED), "_")
    return name if name[0].isupper() and not _WITH_EFFECTS.fullmatch(name) else None


def is_known(kind: str) -> bool:
    return kind in _SPECIAL or _own_name(kind) is not None


@functools.cache
def _parameters(name: str) -> tuple[list[str], list[str]]:
    settings = list(DEFINED[name].__signature__.parameters)
    return [own for own in inspect.signature(ROWS[name]).parameters if own not in settings], settings


def applied(kind: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    if kind in _SPECIAL:
        return _SPECIAL[kind](*inputs)
    name = str(_own_name(kind))
    called, settings = _parameters(name)
    given = {**attrs, **({"data_format": attrs["format"]} if "format" in attrs else {})}
    if str(given.get("pad_mode")).lower() != "pad" and name != "Conv2DTranspose":
        given.pop("pad_list", None)
    given |= {key: item for key, item in zip(settings, inputs[len(called) :]) if item is not None}
    if extra := [item for item in inputs[len(called) + len(settings) :] if item is not None]:
        raise NotImplementedError(f"it has {len(extra)} inputs more than are known")
    made = DEFINED[name](**{key: _setting(key, given[key]) for key in settings if key in given})
    return made(*map(_setting, called, inputs))
