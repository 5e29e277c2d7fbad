"""`proa inspect` and `proa convert`."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from proa._engine.core.tensor import Tensor
from proa._lib.files import api, arrays, ckpt
from proa._lib.files.errors import MAX_DEPTH
from proa._lib.programs import finding, model_file

_MAX_ENTRIES = 1_000_000
_NESTED = (Mapping, list, tuple, np.ndarray, Tensor)
_LONG = 8  # A longer list of plain values is one line.


def _entries(value: Any, source: str) -> dict[str, Any]:
    """What a nest holds, by path."""
    visited = 0

    def walk(item: Any, path: tuple[str, ...]) -> Iterator[tuple[str, Any]]:
        nonlocal visited
        if (visited := visited + 1) > _MAX_ENTRIES or len(path) > MAX_DEPTH:
            raise ValueError(f"{source} contains itself, or has more than {_MAX_ENTRIES:,} entries.")
        if isinstance(item, list | tuple) and any(isinstance(part, _NESTED) for part in item):
            item = dict(enumerate(item))
        if isinstance(item, Mapping) and (item or not path):
            for key, part in item.items():
                yield from walk(part, (*path, str(key)))
        else:
            yield "/".join(path), item

    found = list(walk(value, ()))
    if len(dict(found)) != len(found):
        raise ValueError(f"{source} has two entries with the same path.")
    return dict(found)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _print_table(rows: Sequence[tuple[str, str, str]]) -> None:
    widths = [max((len(row[column]) for row in rows), default=0) for column in (0, 1)]
    for name, kind, detail in rows:
        print(f"{name:<{widths[0]}}  {kind:<{widths[1]}}  {detail}")


def _inspect_model(path: str) -> None:
    """Loading it verifies the files, and names every operator that proa lacks."""
    folder, name = os.path.split(path)
    if os.path.isdir(path) or name.endswith(finding.PARAMETERS):
        stored, methods = model_file.load(path.removesuffix(finding.PARAMETERS))
    else:
        stored, methods = model_file.load(folder or ".", name)
    tensors = [entry.tensor for entry in stored.values()]
    rows: list[Any] = [(tensor.name, tensor.dtype, tensor.shape) for tensor in tensors]
    for title, method in methods.items():
        for role, specs in ("input", method.inputs), ("output", method.outputs):
            rows += [(f"{title} {role} {spec.name}", spec.dtype, spec.shape) for spec in specs]
    _print_table([(_printable(name), dtype.name, str(list(shape))) for name, dtype, shape in rows])
    print(f"\nformat     exported model\narrays     {len(tensors):,}, with {sum(t.size for t in tensors):,} elements")


def inspect(path: str, allow: Sequence[str]) -> None:
    if os.path.isdir(path) or path.endswith((*finding.GRAPHS, finding.PARAMETERS, finding.GRAPH)):
        _inspect_model(path)
        return
    contents = api.read(path, return_numpy=True, allow=allow)
    entries, rows = _entries(contents.value, path), []
    for name, value in entries.items():
        if isinstance(value, np.ndarray):
            rows.append((_printable(name), arrays.dtype_name(value), str(list(value.shape))))
        else:
            is_long = isinstance(value, list | tuple) and len(value) > _LONG
            rows.append(
                (_printable(name), type(value).__name__, f"{len(value)} items" if is_long else f"{value!r:.60}")
            )
    _print_table(rows)
    found = [value for value in entries.values() if isinstance(value, np.ndarray)]
    size, nbytes = sum(array.size for array in found), sum(array.nbytes for array in found)
    print(f"\nformat     {contents.format}\narrays     {len(found):,}, with {size:,} elements in {nbytes:,} bytes")
    print("integrity  " + ("checksum verified" if contents.is_verified else "unknown: the file has no checksum"))


def convert(source: str, target: str, key: str | None, allow: Sequence[str]) -> None:
    if not target.endswith((".safetensors", ".pdparams", ".pdopt", ".ckpt")):
        raise ValueError(
            f"Cannot tell which format to write: end {target} in .pdparams, .pdopt, .ckpt or .safetensors."
        )
    value = api.load(source, allow=allow)
    for part in key.split("/") if key else ():
        if not isinstance(value, Mapping) or part not in value:
            known = f"{list(value)}" if isinstance(value, Mapping) else "no keys"
            raise ValueError(f"{source} has no entry {key!r}; at that level it has {known:.300}.")
        value = value[part]
    if target.endswith(".ckpt"):
        entries = _entries(value, source).items()
        ckpt.write(target, {name: np.array(item) if isinstance(item, int | float) else item for name, item in entries})
        return
    if target.endswith(".safetensors"):
        value = _entries(value, source)
        if plain := [name for name, item in value.items() if not isinstance(item, Tensor | np.ndarray)]:
            raise ValueError(
                f"safetensors holds only tensors, and {source} also has {plain!s:.300}. Choose a part with --key."
            )
    api.save(value, target)
