"""Small functions at the top of the package: seeds of random ops, and hints to the original's compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from proa._lib import generators
from proa.compat.mindspore._jit import lazy_inline
from proa.compat.mindspore._tensor import Tensor
from proa.compat.mindspore.dtype import dtype_to_nptype

__all__ = [
    "manual_seed", "seed", "initial_seed", "get_rng_state", "set_rng_state", "frombuffer", "is_tensor", "mutable",
    "recompute", "no_inline", "set_deterministic", "set_recursion_limit", "ms_memory_recycle", "run_check",
    "Generator",
]  # fmt: skip

no_inline = lazy_inline


class Generator(generators.Generator):
    """A stream of its own, for the random functions of `mint`."""


def manual_seed(seed: int) -> None:
    """Seed random ops alone; `set_seed` seeds initializers and datasets too."""
    generators.seed(seed)


seed = generators.seed_from_entropy


def initial_seed() -> int:
    """The latest seed of random ops."""
    return int(generators.get_rng_state()[0][0])


def get_rng_state() -> Tensor:
    """The state of random ops, as 16 bytes."""
    return Tensor(np.array(generators.get_rng_state()[0], "<u8").view(np.uint8))


def set_rng_state(state: Tensor) -> None:
    """Restore what `get_rng_state` gave."""
    if not isinstance(state, Tensor) or (state.shape, state.nbytes) != ((16,), 16):
        raise ValueError(f"set_rng_state: expected the 16 bytes that get_rng_state gives, got {state!r:.80}.")
    generators.set_rng_state([tuple(state.asnumpy().view("<u8").tolist())])


def frombuffer(buffer: Any, *, dtype: Any, count: int = -1, offset: int = 0) -> Tensor:
    """A copy of `count` elements of `buffer`, from the byte `offset` on."""
    return Tensor(np.frombuffer(buffer, dtype_to_nptype(dtype), count, offset))


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, Tensor)


def mutable(input_data: Any, dynamic_len: bool = False) -> Any:
    """`input_data` itself, since no argument is ever taken for a constant."""
    return input_data


def recompute(block: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`block` of the arguments. proa chooses itself what to compute again for the gradient."""
    return block(*args, **kwargs)


def set_deterministic(deterministic: bool) -> None:
    """Nothing, since results are always repeatable."""


def set_recursion_limit(recursion_limit: int = 1000) -> None:
    """Nothing, since no compiler follows calls."""


def ms_memory_recycle() -> None:
    """Nothing, since a tensor's memory is freed with it."""


def run_check() -> None:
    """Multiply two tensors, and say whether that worked."""
    if (product := (Tensor([2.0, 3.0]) * Tensor([4.0, 5.0])).tolist()) != [8, 15]:
        raise RuntimeError(f"run_check: [2, 3] * [4, 5] gave {product}.")
    print("proa stands in for MindSpore, and works.")
