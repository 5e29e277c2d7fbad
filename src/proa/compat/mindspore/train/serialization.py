"""Saving and loading parameters."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from proa._engine import release
from proa._lib.files import ckpt, safetensors
from proa._lib.files.atomic import unprotected
from proa._lib.files.errors import is_path, reading
from proa.compat.mindspore import context as context
from proa.compat.mindspore import log
from proa.compat.mindspore._export import export as export
from proa.compat.mindspore._parameter import Parameter
from proa.compat.mindspore._tensor import Tensor, as_core, shell

if TYPE_CHECKING:
    from proa.compat.mindspore.nn import Cell

__all__ = ["save_checkpoint", "load_checkpoint", "load_param_into_net", "async_ckpt_thread_status"]

Choice = Callable[[str], bool] | None

# An optimizer's state for "fc.weight" is named like "moments.fc.weight", and must not be taken for that weight.
_SLOTS = "moments moment moment1 moment2 accum stat adam_m adam_v lamb_m lamb_v mean_square mean_grad vhat"
_NOTES = {"format", "crc_num", "remove_redundancy"}  # MindSpore's own, in the metadata of safetensors


def _check_options(name: str, key: Any, format: str, remove_redundancy: bool) -> None:
    if key is not None:
        raise NotImplementedError(f"{name}: encrypted checkpoints are not supported.")
    if remove_redundancy:
        raise NotImplementedError(f"{name}: remove_redundancy is not supported.")
    if format not in ("ckpt", "safetensors"):
        raise ValueError(f"{name}: format must be 'ckpt' or 'safetensors', got {format!r}.")


def _parameters(net: Any) -> dict[str, Parameter]:
    if not hasattr(net, "parameters_dict"):
        raise TypeError(f"Expected a Cell, got {type(net).__name__}.")
    net.check_names_and_refresh_name()
    return dict(net.parameters_dict())


def _named(save_obj: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(save_obj, Mapping):
        return save_obj.items()
    if isinstance(save_obj, list | tuple):
        return [(item.name, item) if isinstance(item, Tensor) else (item["name"], item["data"]) for item in save_obj]
    return _parameters(save_obj).items()


def _storable(name: str, value: Any) -> Any:
    if isinstance(value, str | np.ndarray):
        return value
    if not isinstance(value, Tensor | int | float | np.generic):
        raise TypeError(f"save_checkpoint: {name!r} must be a tensor, a number or a string, got {value!r:.80}.")
    return value._stored() if isinstance(value, Tensor) else as_core(value)


def save_checkpoint(
    save_obj: Any, ckpt_file_name: Any, integrated_save: bool = True, async_save: Any = False,
    append_dict: Mapping[str, Any] | None = None, enc_key: None = None, enc_mode: str = "AES-GCM",
    choice_func: Choice = None, crc_check: bool = False, format: str = "ckpt", remove_redundancy: bool = False,
) -> None:  # fmt: skip
    """Write a cell's parameters, a dict of them, or a list of `{"name", "data"}`, followed by `append_dict`.

    Whatever interrupts the call, the path keeps its old contents or has all of the new.
    """
    _check_options("save_checkpoint", enc_key, format, remove_redundancy)
    if not is_path(ckpt_file_name):
        raise TypeError(f"save_checkpoint: ckpt_file_name must be a path, got {type(ckpt_file_name).__name__}.")
    if os.path.isdir(path := os.fsdecode(ckpt_file_name)):
        raise IsADirectoryError(f"save_checkpoint: {path} is a folder. Name a file in it.")
    entries: dict[str, Any] = {}
    chosen = [(name, value) for name, value in _named(save_obj) if choice_func is None or choice_func(name)]
    for name, value in chosen:
        if name in entries:
            raise ValueError(f"save_checkpoint: two entries are named {name!r}.")
        entries[name] = _storable(name, value)
    entries |= {name: _storable(name, value) for name, value in (append_dict or {}).items()}
    path = path if path.endswith(f".{format}") else f"{path}.{format}"
    with unprotected(path):
        if format == "ckpt":
            ckpt.write(path, entries, with_own_checksum=crc_check)
        else:
            texts = {name: entries.pop(name) for name in list(entries) if isinstance(entries[name], str)}
            if taken := sorted(texts.keys() & _NOTES):
                raise ValueError(f"save_checkpoint: in safetensors a string cannot be named {taken[0]!r}.")
            safetensors.write(path, entries, texts, for_mindspore=crc_check)


def load_checkpoint(
    ckpt_file_name: Any, net: Cell | None = None, strict_load: bool = False, filter_prefix: Any = None,
    dec_key: None = None, dec_mode: str = "AES-GCM", specify_prefix: Any = None, choice_func: Choice = None,
    crc_check: bool = False, remove_redundancy: bool = False, format: str = "ckpt",
) -> dict[str, Any]:  # fmt: skip
    """A file's parameters and strings by name, which also go into `net` if given. A checksum is always verified."""
    _check_options("load_checkpoint", dec_key, format, remove_redundancy)
    if not is_path(ckpt_file_name) or os.path.isdir(ckpt_file_name):
        raise ValueError(f"load_checkpoint: ckpt_file_name must be the path of a file, got {ckpt_file_name!r:.200}.")
    if format == "safetensors" or os.fsdecode(ckpt_file_name).endswith(".safetensors"):
        tensors, texts, _ = safetensors.read(ckpt_file_name)
        if packed := sorted(texts.keys() & tensors.keys()):
            raise NotImplementedError(f"load_checkpoint: {packed[0]} is {texts[packed[0]]}, which is not supported.")
        if texts.get("remove_redundancy") == "True":
            raise NotImplementedError("load_checkpoint: a file saved with remove_redundancy is not supported.")
        entries = {**tensors, **{name: text for name, text in texts.items() if name not in _NOTES}}
    else:
        with reading(ckpt_file_name) as file:
            entries, _ = ckpt.read(file)
    given = filter_prefix or (), specify_prefix or ("",)
    dropped, kept = (prefix if isinstance(prefix, str) else tuple(prefix) for prefix in given)
    found = {
        name: value if isinstance(value, str) else Parameter(shell(as_core(value)), name)
        for name, value in entries.items()
        if name.startswith(kept) and not name.startswith(dropped) and (choice_func is None or choice_func(name))
    }
    if not found:
        raise ValueError(f"load_checkpoint: {ckpt_file_name} has {len(entries)} entries, and none is chosen.")
    if net is not None:
        load_param_into_net(net, found, strict_load)
    return found


def _by_prefix(missing: list[str], spare: list[str]) -> dict[str, str]:
    """Matches for a network that was saved inside another: for each name, the entry that has a prefix before it."""
    matches: dict[str, str] = {}
    spare = [name for name in spare if name.partition(".")[0] not in _SLOTS.split()]
    for name in missing:
        if name not in matches and (longer := next((each for each in spare if each.endswith(name)), None)):
            prefix, known = longer.removesuffix(name), set(spare)
            log.warning("load_param_into_net: loading the entries that begin with %r, without that prefix.", prefix)
            matches |= {each: prefix + each for each in missing if prefix + each in known and each not in matches}
    return matches


def load_param_into_net(
    net: Cell, parameter_dict: Mapping[str, Any], strict_load: bool = False, remove_redundancy: bool = False
) -> Any:
    """Copy entries into the parameters of the same names; if one does not fit, none is copied.

    Returns the names of the parameters that got nothing, and those of the entries that are left over. Unless
    `strict_load`, dtypes are converted, and an entry may have a prefix before its name.
    """
    _check_options("load_param_into_net", None, "ckpt", remove_redundancy)
    if not isinstance(parameter_dict, Mapping):
        raise TypeError(f"load_param_into_net: parameter_dict must be a dict, got {type(parameter_dict).__name__}.")
    own = _parameters(net)
    sources = {name: name for name in own if name in parameter_dict}
    if not strict_load:
        missing = [name for name in own if name not in sources]
        sources |= _by_prefix(missing, [name for name in parameter_dict if name not in own])
    for name, source in sources.items():
        _check_fit(own[name], parameter_dict[source], strict_load)
    for name, source in sources.items():
        own[name].set_data(parameter_dict[source])
    missing, used = [name for name in own if name not in sources], set(sources.values())
    if missing:
        warnings.warn(f"load_param_into_net: {len(missing)} parameters got no values: {missing!s:.500}", stacklevel=2)
    spare = [name for name in parameter_dict if name not in used]
    return missing if release.of("mindspore") < (2,) else (missing, spare)


def _check_fit(parameter: Parameter, value: Any, is_strict: bool) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"load_param_into_net: {parameter.name} must be a Parameter, got {type(value).__name__}.")
    own, new = parameter._stored().dtype, value._stored().dtype
    fits = value.shape == parameter.shape or {value.shape, parameter.shape} == {(), (1,)}
    if not fits or (own is not new and (is_strict or (new.is_float and not own.is_float))):
        raise RuntimeError(
            f"load_param_into_net: {parameter.name} is {parameter.dtype}{list(parameter.shape)} in the network, but "
            f"{value.dtype}{list(value.shape)} in the checkpoint."
        )


def async_ckpt_thread_status() -> bool:
    """False, since a checkpoint is on disk when `save_checkpoint` returns."""
    return False


def _update_param(param: Parameter, new_param: Any, strict_load: bool = False) -> None:
    _check_fit(param, new_param, strict_load)
    param.set_data(new_param)


def _load_dismatch_prefix_params(net: Cell, parameter_dict: Any, param_not_load: list[str], strict_load: bool) -> None:
    own = _parameters(net)
    for name, source in _by_prefix(list(param_not_load), [name for name in parameter_dict if name not in own]).items():
        _update_param(own[name], parameter_dict[source], strict_load)
        param_not_load.remove(name)
