"""Paddle's distributed checkpoint. proa writes each tensor as one block, and joins the blocks of any job's."""

from __future__ import annotations

import functools
import glob
import io
import math
import os
import pickle
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from proa._engine.core import views
from proa._engine.core.primitives.elementwise import astype
from proa._engine.core.tensor import Tensor, from_array
from proa._engine.ir.buffer import check_fits
from proa._engine.ir.errors import ShapeError
from proa._lib.arrangements import Lazy, arranged
from proa._lib.files import api
from proa._lib.files.atomic import writing
from proa._lib.files.errors import FormatError, MissingFileError
from proa._lib.files.folders import inside
from proa._lib.files.shards import HOMES, RECORDS, LocalTensorIndex, LocalTensorMetadata, Metadata, ShardedWeight
from proa.distributed._collectives import barrier
from proa.distributed._groups import Group, get_rank


class _UnderPaddlesNames(pickle._Pickler):
    def save_global(self, obj: Any, name: str | None = None) -> None:
        if obj not in RECORDS.values():
            return super().save_global(obj, name)  # type: ignore[misc]
        self.write(pickle.GLOBAL + f"{HOMES[0]}\n{obj.__name__}\n".encode())  # type: ignore[attr-defined]


def _flat(name: str, state: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Tensor]]:
    for key, item in state.items():
        if isinstance(item, Mapping):
            yield from _flat(name, item, (*path, key))
        elif isinstance(item, ShardedWeight) and tuple(item.local_tensor.shape) == tuple(item.global_shape):
            yield (*path, key), item.local_tensor
        elif isinstance(item, Tensor):
            yield (*path, key), item
        else:
            raise TypeError(f"{name}: {key!r} must be a whole tensor or a dict of them, got {item!r:.100}.")


def _numbers(path: str) -> list[int]:
    stems = [name.removesuffix(".metadata") for name in glob.glob("*.metadata", root_dir=path)]
    return [int(stem) for stem in stems if stem.isdecimal()]


def save_state_dict(
    state_dict: Mapping[str, Any], path: str, process_group: Group | None = None, coordinator_rank: int = 0,
    unique_id: int | None = None, async_save: bool = False, safetensors: bool = False, save_replicas: bool = False,
) -> None:  # fmt: skip
    """Add a checkpoint to the folder `path`, under the next number. It is whole when this returns."""
    if safetensors or save_replicas:
        raise NotImplementedError("save_state_dict: safetensors and save_replicas are not supported.")
    tensors = dict(_flat("save_state_dict", state_dict))
    if get_rank() == coordinator_rank:
        number = max(_numbers(path), default=-1) + 1 if unique_id is None else unique_id
        metadata, file = (
            Metadata({}, {}, {".".join(own): own for own in tensors}),
            f"{coordinator_rank}_{number}.distcp",
        )
        for key, tensor in zip(metadata.flat_mapping, tensors.values(), strict=True):
            shape, corner = tuple(tensor.shape), (0,) * tensor.ndim
            metadata.state_dict_metadata[key] = [LocalTensorMetadata(corner, shape, tensor.dtype.name, shape)]
            metadata.storage_metadata[LocalTensorIndex(key, corner, local_shape=shape)] = file
        api.save(dict(zip(metadata.flat_mapping, tensors.values())), os.path.join(path, file))
        _UnderPaddlesNames(pickled := io.BytesIO(), 2).dump(metadata)
        with writing(os.path.join(path, f"{number}.metadata")) as out:  # last, since it makes the checkpoint count
            out.write(pickled.getvalue())
    barrier(process_group)


def _joined(key: str, blocks: list[Any], places: list[tuple[Any, str]], read: Any) -> Tensor:
    shape = blocks[0].global_shape or np.max([np.add(b.global_offset, b.local_shape) for b in blocks], 0, initial=0)
    first = read(places[0][1])[key]
    check_fits(math.prod(shape) * (first.itemsize + 1), key)
    total, is_set = np.zeros(shape, first.dtype), np.zeros(shape, bool)
    for index, file in places:
        block = next(own for own in blocks if tuple(own.global_offset) == tuple(index.global_offset))
        where: Any = (*(slice(start, start + size) for start, size in zip(block.global_offset, block.local_shape)), ...)
        span = slice(*index.flattened_range) if index.is_flattened else slice(None)
        if (part := read(file)[key]).size != len(range(total[where].size)[span]):
            raise FormatError(f"Cannot load {file}: {key} does not have the size that the metadata gives.")
        total[where].flat[span], is_set[where].flat[span] = part, True
    if not is_set.all():
        raise FormatError(f"Cannot load {key}: the checkpoint lacks a part of it.")
    return from_array(total)


def _in_blocks(path: str, number: int | None) -> dict[str, Lazy]:
    if number is None and (number := max(_numbers(path), default=None)) is None:
        raise MissingFileError(f"Cannot load {path}: it has no .metadata file.")
    if not isinstance(metadata := api.load(os.path.join(path, f"{number}.metadata")), Metadata):
        raise FormatError(f"Cannot load {path}: {number}.metadata is not that of a distributed checkpoint.")
    read = functools.cache(lambda file: api.load(inside(path, file), return_numpy=True))
    places: dict[str, list[tuple[Any, str]]] = {}
    for index, file in metadata.storage_metadata.items():
        places.setdefault(index.tensor_key, []).append((index, file))
    return {
        key: functools.partial(_joined, key, metadata.state_dict_metadata[key], own, read)
        for key, own in places.items()
    }


def _in_safetensors(path: str) -> dict[str, Lazy]:
    if not (names := sorted(glob.glob("*.safetensors", root_dir=path))):
        raise MissingFileError(f"Cannot load {path}: it has no .safetensors file.")
    return {key: tensor.detach for name in names for key, tensor in api.load(os.path.join(path, name)).items()}


def load_state_dict(
    state_dict: Mapping[str, Any], path: str, process_group: Group | None = None, coordinator_rank: int = 0,
    unique_id: int | None = None, offload: bool = False, mw_name_compatibility: bool = True, aoa_config: Any = None,
    safetensors: bool = False, worker_groups: Any = None, comm_method: str = "broadcast",
) -> None:  # fmt: skip
    """Fill the tensors from the folder's latest checkpoint or its safetensors, through the statements of `aoa_config`.

    Each rank reads all of it, so the arguments about who sends what have no effect. An error changes nothing.
    """
    targets = {".".join(own): tensor for own, tensor in _flat("load_state_dict", state_dict)}
    known, _ = arranged(_in_safetensors(path) if safetensors else _in_blocks(path, unique_id), aoa_config)
    found = {key: known[key]() for key in targets if key in known}
    for key, tensor in found.items():
        if tensor.shape != targets[key].shape and not tensor.size == targets[key].size == 1:
            raise ShapeError(f"load_state_dict: {key} is {tensor.shape} in {path}, but {targets[key].shape} here.")
    if missing := [key for key in targets if key not in found]:
        warnings.warn(f"load_state_dict: {path} has nothing for {', '.join(missing):.1000}.", stacklevel=2)
    for key, tensor in found.items():
        views.write(targets[key], astype(tensor.reshape(targets[key].shape), targets[key].dtype)._value)
