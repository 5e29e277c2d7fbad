"""Finds where numbers overflow, and which ops run in which precision."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from proa import tensor
from proa._engine.core import numerics, recorder
from proa._engine.core.tensor import Tensor
from proa._engine.ir.errors import NonFiniteError
from proa._lib.trees import leaves
from proa._lib.unsupported import unsupported

__all__ = [
    "DebugMode", "TensorCheckerConfig", "check_numerics", "enable_operator_stats_collection",
    "disable_operator_stats_collection", "collect_operator_stats", "enable_tensor_checker", "disable_tensor_checker",
    "compare_accuracy", "check_layer_numerics",
]  # fmt: skip

compare_accuracy = unsupported("paddle.amp.debugging.compare_accuracy", "compare two runs with proa diff.")

_COLUMNS = "float16", "bfloat16", "float32", "other"
_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)


class DebugMode(enum.Enum):
    """What a check does: raise at a NaN or an infinity, report one, or report every tensor."""

    CHECK_NAN_INF_AND_ABORT, CHECK_NAN_INF, CHECK_ALL_FOR_OVERFLOW, CHECK_ALL = range(4)


class TensorCheckerConfig:
    """For `enable_tensor_checker`. It counts as a step, and with `debug_step` checks only those in that range."""

    def __init__(
        self, enable: bool, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT, output_dir: str | None = None,
        checked_op_list: Any = None, skipped_op_list: Any = None, debug_step: Sequence[int] | None = None,
        stack_height_limit: int = 1,
    ) -> None:  # fmt: skip
        if debug_mode is not DebugMode.CHECK_NAN_INF_AND_ABORT or output_dir or checked_op_list or skipped_op_list:
            raise NotImplementedError("TensorCheckerConfig: the checker looks at every op and raises; it keeps no log.")
        self.enable, self.debug_step, self.current_step_id = enable, debug_step, 0


def enable_tensor_checker(checker_config: TensorCheckerConfig) -> None:
    """Raise at the first op that makes a NaN or an infinity."""
    checker_config.current_step_id += 1
    steps = checker_config.debug_step
    numerics.switch(checker_config.enable and (steps is None or steps[0] <= checker_config.current_step_id < steps[1]))


def disable_tensor_checker() -> None:
    """End `enable_tensor_checker`."""
    numerics.switch(False)


def check_numerics(
    tensor: Tensor, op_type: str, var_name: str, debug_mode: DebugMode = DebugMode.CHECK_NAN_INF_AND_ABORT
) -> tuple[Tensor, Tensor]:
    """The counts of NaNs, infinities and zeros, and the maximum, minimum and mean."""
    counts, values = _statistics(tensor.detach().astype("float32"))
    (nans, infinities, _), (most, least, mean) = counts.tolist(), values.tolist()
    text = f"{op_type}: {var_name} has {nans} NaN and {infinities} infinite; max {most:g}, min {least:g}, mean {mean:g}"
    if (nans or infinities) and debug_mode is DebugMode.CHECK_NAN_INF_AND_ABORT:
        raise NonFiniteError(text, 0)
    overflows = debug_mode is DebugMode.CHECK_ALL_FOR_OVERFLOW and max(most, -least) > 65504
    if nans or infinities or overflows or debug_mode is DebugMode.CHECK_ALL:
        print(text)
    return counts, values


def _statistics(x: Tensor) -> tuple[Tensor, Tensor]:
    return tensor.stack([x.isnan().sum(), x.isinf().sum(), (x == 0).sum()]), tensor.stack([x.max(), x.min(), x.mean()])


def check_layer_numerics(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a `forward`, so that it raises if an argument or a result is not finite."""

    @functools.wraps(func)
    def forward(self: Any, *args: Any, **kwargs: Any) -> Any:
        def check(what: str, tree: Any) -> Any:
            for index, item in enumerate(leaves(tree, Tensor)):
                if item.dtype.is_float and item.size:
                    check_numerics(item, type(self).__name__, f"{what} {index}")
            return tree

        check("input", (args, kwargs))
        return check("output", func(self, *args, **kwargs))

    return forward


def _count(op: Any, values: Sequence[Any], results: Sequence[Any]) -> None:
    name = (values or results)[0].spec.dtype.name
    _counts[op.name][name if name in _COLUMNS else "other"] += 1


def enable_operator_stats_collection() -> None:
    """Count the ops from now on, by the dtype of their first operand."""
    if numerics.active:
        raise RuntimeError("Ops cannot be counted while they are checked for NaN.")
    _counts.clear()
    recorder.watch(_count)


def disable_operator_stats_collection() -> None:
    """Stop counting, and print the counts."""
    if not numerics.active:
        recorder.watch(None)
    for name, row in [
        ("op", _COLUMNS),
        *((name, [_counts[name][key] for key in _COLUMNS]) for name in sorted(_counts)),
    ]:
        print(f"{name:<32}" + "".join(f"{cell:>10}" for cell in row))


@contextlib.contextmanager
def collect_operator_stats() -> Iterator[None]:
    """A context whose ops are counted."""
    enable_operator_stats_collection()
    try:
        yield
    finally:
        disable_operator_stats_collection()
