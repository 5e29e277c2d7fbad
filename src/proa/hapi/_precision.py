"""What `amp_configs` asks for."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from proa import amp

_LISTS = ("custom_white_list", "custom_black_list")
_SCALING = (
    "init_loss_scaling", "incr_ratio", "decr_ratio", "incr_every_n_steps", "decr_every_n_nan_or_inf",
    "use_dynamic_loss_scaling",
)  # fmt: skip
_KEYS = ("level", "dtype", *_LISTS, *_SCALING)


class Precision:
    """A level of mixed precision with its loss scaler. At O0 it does nothing, and has no scaler."""

    def __init__(self, configs: str | Mapping[str, Any] | None = None) -> None:
        if not isinstance(configs, str | Mapping | None):
            raise TypeError(f"Model.prepare: amp_configs must be a level or a dict, got {configs!r}.")
        given: Mapping[str, Any] = {"level": configs} if isinstance(configs, str) else configs or {"level": "O0"}
        if unknown := [key for key in given if key not in _KEYS]:
            raise ValueError(f"Model.prepare: amp_configs does not support {unknown}; choose from {', '.join(_KEYS)}.")
        self.level, self.dtype = given.get("level", "O1"), given.get("dtype", "float16")
        if self.level not in ("O0", "O1", "O2"):
            raise ValueError(f"Model.prepare: the level must be 'O0', 'O1' or 'O2', got {self.level!r}.")
        self.lists = {key: given[key] for key in _LISTS if key in given}
        self.scaler = None
        if self.level != "O0":
            self.scaler = amp.GradScaler(**{key: given[key] for key in _SCALING if key in given})
        with self.region(training=True):  # Bad lists and dtypes are reported now, not by the first batch.
            pass

    def decorate(self, network: Any, optimizer: Any) -> None:
        if self.level == "O2":
            amp.decorate(network, optimizer, level="O2", dtype=self.dtype)

    def region(self, *, training: bool) -> contextlib.AbstractContextManager[Any]:
        """The context of a forward pass. O1 evaluates in float32; O2 has only 16-bit weights to evaluate with."""
        if self.level == "O2" or (self.level == "O1" and training):
            return amp.auto_cast(level=self.level, dtype=self.dtype, **self.lists)
        return contextlib.nullcontext()
