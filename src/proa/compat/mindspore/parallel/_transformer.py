"""The layers of 2.2 that split a transformer over ranks. mindocr imports them for one of its models."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from proa._lib import paths
from proa._lib.unsupported import unsupported

_ABSENT = """
FeedForward MultiHeadAttention MoE MoEParallelConfig OpParallelConfig TransformerOpParallelConfig _LayerInputCheck
_LayerNorm _check_config _check_input_dtype _check_moe_config _check_past_none_input_none _get_lambda_func
"""
globals().update({
    name: unsupported(f"mindspore.parallel._transformer.{name}", "use nn.MultiheadAttention and nn.Transformer.")
    for name in _ABSENT.split()
})  # fmt: skip
default_dpmp_config = default_moe_config = default_transformer_config = None


def _args_type_validator_check(*args: Any, **kwargs: Any) -> Callable[[Any], Any]:
    """A decorator that would check the types of arguments."""
    return lambda function: function


_valid_type_checks = _valid_value_checks = _args_type_validator_check

__path__: list[str] = []
paths.provide(__name__, {"layers moe op_parallel_config transformer": __name__})
