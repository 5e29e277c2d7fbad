"""Operators for ways to spread training that proa does not have. Optimizers make them, and then never call them."""

from __future__ import annotations

from typing import Any, NoReturn

from proa.compat.mindspore.ops._primitive import Primitive, prim_attr_register

__all__ = ["Push", "Pull"]


class _OfServers(Primitive):
    def __call__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"{self.name}: parameter servers are not supported. Use DATA_PARALLEL.")


class Push(_OfServers):
    """Would send gradients to a parameter server. A call is an error."""

    @prim_attr_register
    def __init__(self, optim_type: str = "ApplyMomentum", only_shape_indices: Any = None) -> None:
        pass


class Pull(_OfServers):
    """Would fetch a weight from a parameter server. A call is an error."""
