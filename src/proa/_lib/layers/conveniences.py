"""The methods of `Layer` that are shorthands for others, most of them under PyTorch's names."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from proa._engine.core.tensor import filled
from proa._engine.ir import dtypes
from proa._engine.ir.spec import Spec
from proa._lib import state_dicts
from proa._lib.arrangements import arranged
from proa._lib.files.shards import ShardedWeight, build_sharded_state_dict
from proa._lib.names import generate as unique_name
from proa._lib.spellings import also


def _member(layer: Any, table: str, target: str) -> Any:
    path, _, name = target.rpartition(".")
    members = getattr(layer.get_sublayer(path), table)
    if name not in members:
        raise AttributeError(f"{type(layer).__name__} has no {table[1:-1]} {target!r}.")
    return members[name]


def _converted(root: Any, dtype: dtypes.DType, excluded: Any) -> Any:
    kinds = tuple(excluded) if isinstance(excluded, list | tuple) else excluded
    for layer in root.sublayers(include_self=True):
        if not (dtype.is_half and layer._needs_precision if kinds is None else isinstance(layer, kinds)):
            layer._dtype = dtype.name
            for tensor in [*layer.parameters(False), *layer.buffers(False)]:
                state_dicts.convert(tensor, dtype)
    return root


class Conveniences:
    """Older programs use these names for members of their own, which then hide the method."""

    _needs_precision = False  # whether `float16` and `bfloat16` leave the layer alone by default

    def sharded_state_dict(self: Any, structured_name_prefix: str = "") -> dict[str, ShardedWeight]:
        """`state_dict`, in the form that `distributed.save_state_dict` takes."""
        found = build_sharded_state_dict(self.state_dict(include_sublayers=False), None, structured_name_prefix)
        for name, layer in self._sub_layers.items():
            found |= {} if layer is None else layer.sharded_state_dict(f"{structured_name_prefix}{name}.")
        return found

    def full(self: Any, aoa_config: Any = None, memory_growth_threshold: int = 0) -> Iterator[tuple[str, Any]]:
        """The names and tensors that the statements of `aoa_config` make of the state, one at a time."""
        own = {key: part.local_tensor.detach for key, part in self.sharded_state_dict().items()}
        known, used = arranged(own, aoa_config)
        return ((key, make()) for key, make in known.items() if key not in used)

    def modules(self: Any) -> Iterator[Any]:
        """This layer and all below it."""
        return iter(self.sublayers(include_self=True))

    def named_modules(self: Any, memo: Any = None, prefix: str = "", remove_duplicate: bool = True) -> Iterator[Any]:
        """`named_sublayers`, with this layer first."""
        return self.named_sublayers(prefix, True, memo, remove_duplicate)

    def add_module(self: Any, name: str, module: Any) -> None:
        """Another name for `add_sublayer`."""
        self.add_sublayer(name, module)

    def register_parameter(self: Any, name: str, param: Any) -> None:
        """Another name for `add_parameter`."""
        self.add_parameter(name, param)

    def get_submodule(self: Any, target: str) -> Any:
        """Another name for `get_sublayer`."""
        return self.get_sublayer(target)

    @also(module="layer")
    def set_sublayer(self: Any, target: str, layer: Any, strict: bool = False) -> None:
        """Put `layer` at a dotted path. With `strict` it must replace one."""
        if not target:
            raise ValueError("set_sublayer: the path is empty.")
        if strict:
            self.get_sublayer(target)
        path, _, name = target.rpartition(".")
        self.get_sublayer(path).add_sublayer(name, layer)

    def get_parameter(self, target: str) -> Any:
        """The parameter at a dotted path."""
        return _member(self, "_parameters", target)

    def get_buffer(self, target: str) -> Any:
        """The buffer at a dotted path."""
        return _member(self, "_buffers", target)

    def create_tensor(self: Any, name: str | None = None, persistable: bool | None = None, dtype: Any = None) -> Any:
        """An empty tensor named after this layer, to be filled by `assign`."""
        tensor: Any = filled(Spec((0,), dtypes.as_dtype(dtype or self._dtype)), 0)
        tensor.name = f"{self._full_name}.{name or unique_name('_generated_var')}"
        tensor.persistable = bool(persistable)
        return tensor

    def to_static_state_dict(
        self: Any, destination: Any = None, include_sublayers: bool = True, structured_name_prefix: str = "",
        use_hook: bool = True, keep_vars: bool = True,
    ) -> dict[str, Any]:  # fmt: skip
        """`state_dict` with the buffers that are not persistable too."""
        state = self.state_dict(destination, include_sublayers, structured_name_prefix, use_hook, keep_vars)
        for path, buffer in self.named_buffers("", include_sublayers, False):
            state.setdefault(structured_name_prefix + path, buffer if keep_vars else buffer.detach())
        return state

    def cpu(self: Any) -> Any:
        """`to("cpu")`."""
        return self.to("cpu")

    def cuda(self: Any, device: Any = None) -> Any:
        """`to("gpu")`."""
        return self.to(f"gpu:{device or 0}" if isinstance(device, int | None) else device)

    def type(self: Any, dst_type: Any) -> Any:
        """Another name for `astype`."""
        return self.astype(dst_type)

    def double(self: Any) -> Any:
        """`astype("float64")`."""
        return self.astype(dtypes.float64)

    def half(self: Any) -> Any:
        """`astype("float16")`."""
        return self.astype(dtypes.float16)

    def float(self, excluded_layers: Any = None) -> Any:
        """Convert to float32, except the layers of the classes `excluded_layers`."""
        return _converted(self, dtypes.float32, excluded_layers)

    def float16(self, excluded_layers: Any = None) -> Any:
        """Convert to float16, except the layers of the classes `excluded_layers`, by default batch norms."""
        return _converted(self, dtypes.float16, excluded_layers)

    def bfloat16(self, excluded_layers: Any = None) -> Any:
        """Convert to bfloat16, except the layers of the classes `excluded_layers`, by default batch norms."""
        return _converted(self, dtypes.bfloat16, excluded_layers)

    register_module, set_submodule, create_variable = add_module, set_sublayer, create_tensor
