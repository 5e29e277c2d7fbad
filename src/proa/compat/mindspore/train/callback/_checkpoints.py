"""Checkpoints during training."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from proa._lib.files.atomic import check_writable
from proa._lib.training.checkpoint import Counting
from proa._lib.workers.arguments import count
from proa.compat.mindspore.train.callback._base import Callback, RunContext, step_in_epoch
from proa.compat.mindspore.train.serialization import _check_options, save_checkpoint

__all__ = ["CheckpointConfig", "ModelCheckpoint"]


class CheckpointConfig:
    """When to save, by steps or else by seconds; and how many files to keep, or else one for so many minutes.

    `append_info` lists "epoch_num", "step_num" and a dict of more entries to save.
    """

    def __init__(
        self, save_checkpoint_steps: int | None = 1, save_checkpoint_seconds: int | None = 0,
        keep_checkpoint_max: int | None = 5, keep_checkpoint_per_n_minutes: int | None = 0,
        integrated_save: bool = True, async_save: Any = False, saved_network: Any = None,
        append_info: Sequence[Any] | None = None, enc_key: None = None, enc_mode: str = "AES-GCM",
        exception_save: bool = False, crc_check: bool = False, remove_redundancy: bool = False, format: str = "ckpt",
    ) -> None:  # fmt: skip
        _check_options("CheckpointConfig", enc_key, format, remove_redundancy)
        given = save_checkpoint_steps, save_checkpoint_seconds, keep_checkpoint_max, keep_checkpoint_per_n_minutes
        steps, seconds, most, minutes = (count("CheckpointConfig", "a limit", each or 0, 0) for each in given)
        if not (steps or seconds or most or minutes):
            raise ValueError("CheckpointConfig: the steps, seconds, maximum and minutes must not all be 0.")
        self.save_checkpoint_steps, self.save_checkpoint_seconds = steps, None if steps else seconds
        self.keep_checkpoint_max = most or int(not minutes)
        self.keep_checkpoint_per_n_minutes = None if most else minutes
        self.integrated_save, self.async_save, self.saved_network = integrated_save, async_save, saved_network
        self.exception_save, self.crc_check, self.format = exception_save, crc_check, format
        self.append_dict: dict[str, Any] = {}
        for item in append_info or ():
            if not isinstance(item, dict) and item not in ("epoch_num", "step_num"):
                raise ValueError(
                    f"CheckpointConfig: append_info takes 'epoch_num', 'step_num' or a dict, got {item!r}."
                )
            self.append_dict |= item if isinstance(item, dict) else {item: self.append_dict.get(item, 0)}


class ModelCheckpoint(Counting, Callback):
    """Saves the training network as `<prefix>-<epoch>_<step>.ckpt`, as `config` says and at the end.

    If `directory` has files of that prefix already, a number is added to it. An old file goes only once the new one
    is on disk.
    """

    _COUNTERS = ("_number", "_files", "_last_step", "_latest_ckpt_file_name")

    def __init__(self, prefix: Any = "CKP", directory: Any = None, config: CheckpointConfig | None = None) -> None:
        if not callable(prefix) and (not isinstance(prefix, str) or "/" in prefix):
            raise ValueError(f"ModelCheckpoint: prefix must be a string without '/', got {prefix!r}.")
        self._directory = directory if callable(directory) else os.path.realpath(directory or ".")
        self._prefix, self._number, self._config = prefix, "", config or CheckpointConfig()
        self._files: list[tuple[float, str]] = []
        self._state: Any = None
        self._last_step, self._last_time, self._latest_ckpt_file_name = 0, time.time(), ""
        if not callable(directory):
            check_writable(self._directory)

    @property
    def latest_ckpt_file_name(self) -> str:
        """The path of the latest file."""
        return self._latest_ckpt_file_name

    def set_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from what `state_dict` gave. Files in another folder are another run's, and are never deleted."""
        super().set_state_dict(state_dict)
        self._files = [entry for entry in self._files if os.path.dirname(entry[1]) == self._directory]

    def step_end(self, run_context: RunContext) -> None:
        self._state, config = (state := run_context.original_args()), self._config
        if state.cur_step_num <= self._last_step:  # A new run has begun.
            self._last_step = 0
        if config.save_checkpoint_steps:
            is_due = state.cur_step_num >= self._last_step + config.save_checkpoint_steps
        else:
            is_due = 0 < (config.save_checkpoint_seconds or 0) < time.time() - self._last_time
        if is_due:
            self._save(state)

    def end(self, run_context: RunContext) -> None:
        self._save(run_context.original_args())

    def __exit__(self, *error: Any) -> None:
        if error[0] is not None and self._config.exception_save and self._state is not None:
            self._save(self._state, "_breakpoint")

    def _path(self, state: Any, mark: str) -> str:
        folder = self._directory(state) if callable(self._directory) else self._directory
        if callable(self._prefix):
            return os.path.join(folder, f"{self._prefix(state)}{mark}.{self._config.format}")
        if not self._latest_ckpt_file_name and os.path.isdir(folder):
            earlier = re.compile(re.escape(self._prefix) + r"(?:_(\d+))?-\d+_\d+(?:_breakpoint)?\.(?:ckpt|safetensors)")
            if numbers := [int(match[1] or 0) for name in os.listdir(folder) if (match := earlier.fullmatch(name))]:
                self._number = f"_{max(numbers) + 1}"
        name = f"{self._prefix}{self._number}-{state.cur_epoch_num}_{step_in_epoch(state)}{mark}"
        return os.path.join(folder, f"{name}.{self._config.format}")

    def _save(self, state: Any, mark: str = "") -> None:
        if state.cur_step_num == self._last_step and not mark:
            return
        config, path, extra = self._config, self._path(state, mark), dict(self._config.append_dict)
        for key in extra.keys() & {"epoch_num", "step_num"}:
            extra[key] = extra[key] + state[f"cur_{key}"]
        network = state.train_network if config.saved_network is None else config.saved_network
        save_checkpoint(network, path, append_dict=extra, crc_check=config.crc_check, format=config.format)
        self._last_step, self._last_time = state.cur_step_num, time.time()
        state.last_save_ckpt_step = self._last_step
        state.latest_ckpt_file = self._latest_ckpt_file_name = path
        self._files = [*(entry for entry in self._files if entry[1] != path), (self._last_time, path)]
        self._thin_out()

    def _thin_out(self) -> None:
        if most := self._config.keep_checkpoint_max:
            dropped = self._files[:-most]
        else:
            since = self._last_time - 60 * (self._config.keep_checkpoint_per_n_minutes or 0)
            dropped = [entry for entry in self._files if entry[0] > since][1:-1]
        for entry in dropped:
            self._files.remove(entry)
            with contextlib.suppress(FileNotFoundError):
                os.remove(entry[1])
