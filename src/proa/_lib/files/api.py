"""`save` and `load`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import IO, Any, NamedTuple

from proa._lib.files import arrays, ckpt, pickles, safetensors, seal, variables
from proa._lib.files.errors import FormatError, is_path, name_of, reading

_FOREIGN = {
    b"PK\x03\x04": "a zip archive, such as a PyTorch checkpoint or an .npz file",
    b"\x93NUMPY": "a NumPy .npy file",
    b"\x89HDF": "an HDF5 file",
    b"\x1f\x8b": "compressed with gzip",
    b"version https://git-lfs": "a Git LFS pointer, whose contents have not been fetched",
    b"<": "HTML or XML, perhaps from a failed download",
    b"{": "JSON, such as a saved graph",
    b"\n": "a protocol buffer, such as a .pdmodel graph",
    bytes(8): "all zeros at its start, or in Paddle's binary tensor format",
}


def save(
    obj: Any,
    path: Any,
    protocol: int = 4,
    *,
    safetensors: bool = False,
    use_binary_format: bool = False,
    pickle_protocol: int | None = None,
) -> None:
    """Write a state dict, a tensor or any nest of them and plain values, to a path or a binary file.

    The file is Paddle's pickle, or safetensors if the path ends in `.safetensors`, and carries a checksum. Whatever
    interrupts the call, the path keeps its old contents or has all of the new.
    """
    protocol = protocol if pickle_protocol is None else pickle_protocol
    if type(protocol) is not int or not 2 <= protocol <= 4:
        raise ValueError(f"save: protocol must be 2, 3 or 4, got {protocol!r}.")
    if use_binary_format:
        raise NotImplementedError("save: use_binary_format=True is not supported. Leave it out to write a pickle.")
    if safetensors or (is_path(path) and name_of(path).endswith(".safetensors")):
        _save_safetensors(obj, path)
    else:
        pickles.write(path, obj, protocol)


def _save_safetensors(obj: Any, path: Any) -> None:
    if not isinstance(obj, Mapping):
        raise TypeError(f"save: safetensors holds a dict of tensors, got {type(obj).__name__}.")
    safetensors.write(path, obj)


def load(
    path: Any,
    *,
    return_numpy: bool = False,
    keep_name_table: bool | None = False,
    allow: Iterable[Any] = (),
    safetensors: bool = False,
    model_filename: str | None = None,
    params_filename: str | None = None,
) -> Any:
    """Read what `save`, Paddle or MindSpore wrote, or safetensors, from a path or a binary file, by its contents.

    A checksum is verified first. No code runs: a class other than the plain containers and NumPy's arrays is refused,
    unless it or its dotted name is in `allow`. With `return_numpy`, tensors come back as arrays.
    """
    if model_filename is not None or params_filename is not None:
        raise NotImplementedError("load: model_filename and params_filename are not supported. Name the file itself.")
    allow = [allow] if isinstance(allow, str | type) else allow
    return read(path, return_numpy=return_numpy, keep_name_table=bool(keep_name_table), allow=allow).value


class Contents(NamedTuple):
    value: Any
    format: str
    is_verified: bool


def read(source: Any, *, return_numpy: bool, keep_name_table: bool = False, allow: Iterable[Any] = ()) -> Contents:
    if is_path(source) and os.path.isdir(source):
        return _of_variables(*variables.contents(source), return_numpy)
    with reading(source) as file:
        kind = _format_of(file)
        if kind == "variables":
            return _of_variables(*variables.contents(source, file), return_numpy)
        if kind == "ckpt":
            entries, is_verified = ckpt.read(file)
            return Contents({name: _loaded(item, return_numpy) for name, item in entries.items()}, kind, is_verified)
        if kind == "safetensors":
            found = safetensors.read_open(file, source, return_numpy=return_numpy)
            return Contents(found.tensors, "safetensors", found.is_verified)
        value, is_verified = pickles.read(file, return_numpy=return_numpy, keep_name_table=keep_name_table, allow=allow)
        if is_verified and is_path(source) and file.read(1):
            raise FormatError("it is damaged: bytes follow its checksum")
        return Contents(value, "pickle", is_verified)


def _of_variables(found: Any, is_verified: bool, return_numpy: bool) -> Contents:
    convert: Any = (lambda array: array) if return_numpy else arrays.tensor_of
    value = {name: convert(array) for name, array in found.items()} if isinstance(found, dict) else convert(found)
    return Contents(value, "Paddle's variables", is_verified)


def _loaded(item: Any, return_numpy: bool) -> Any:
    """An entry of a MindSpore checkpoint, in the forms that the other formats give."""
    if isinstance(item, str):
        return item
    array = item.astype("int32") if item.dtype.name == "uint16" else arrays.elements(item, [])  # uint16 is bfloat16
    return array.copy() if return_numpy or not arrays.fits_tensor(array) else arrays.tensor_of(array)


def _format_of(file: IO[bytes]) -> str:
    here, start = file.tell(), file.read(32)
    file.seek(here)
    if not isinstance(start, bytes):
        raise FormatError("it is open as text; open it with 'rb'")
    if not start:
        raise FormatError("it is empty")
    if safetensors.begins(start):
        return "safetensors"
    if variables.begins(start):
        return "variables"
    if ckpt.begins(start):
        return "ckpt"
    if start[:1] not in b"\x80(c}]":  # how pickles begin; the last four, those before protocol 2
        seal.verified(file)
        kind = next((kind for magic, kind in _FOREIGN.items() if start.startswith(magic)), "damaged or something else")
        raise FormatError(f"it is neither a Paddle pickle nor safetensors nor a .ckpt, but {kind}")
    return "pickle"
