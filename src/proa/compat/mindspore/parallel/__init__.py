"""Settings of parallel training."""

from typing import Any as _Any

from proa._lib.paths import provide as _provide
from proa.compat.mindspore.parallel import _utils

__all__ = ["set_algo_parameters", "get_algo_parameters", "reset_algo_parameters"]

_SEARCH_DEFAULTS = {
    "fully_use_devices": False, "elementwise_op_strategy_follow": False, "enable_algo_approxi": False,
    "algo_approxi_epsilon": 0.1, "tensor_slice_align_enable": False, "tensor_slice_align_size": 16,
}  # fmt: skip
_search = dict(_SEARCH_DEFAULTS)


def set_algo_parameters(**kwargs: _Any) -> None:
    """Store settings of the search for a way to split a model, which proa never makes."""
    if unknown := kwargs.keys() - _search.keys():
        raise ValueError(f"set_algo_parameters: there are no settings {sorted(unknown)}.")
    _search.update(kwargs)


def get_algo_parameters(attr_key: str) -> _Any:
    """One of those settings."""
    if attr_key not in _search:
        raise ValueError(f"get_algo_parameters: there is no setting {attr_key!r}.")
    return _search[attr_key]


def reset_algo_parameters() -> None:
    """Return them to their defaults."""
    _search.update(_SEARCH_DEFAULTS)


def set_cost_model_context(**kwargs: _Any) -> None:
    """More settings of that search, which have no effect."""


_provide(__name__, {"_auto_parallel_context": _utils.__name__, "algo_parameter_config _cost_model_context": __name__})
