"""The options of a fleet, each of which is honoured, harmless, or refused when it is set."""

from __future__ import annotations

import copy
from typing import Any

_HONOURED: dict[str, Any] = {
    "amp": False, "find_unused_parameters": False, "fuse_grad_size_in_MB": 32, "sync_batch_norm": False,
    "last_comm_group_size_MB": 1.0, "gradient_scale_configs": {"scale_strategy": "avg", "scale_gradient": False},
    "amp_configs": {
        "init_loss_scaling": 32768.0, "incr_every_n_steps": 1000, "decr_every_n_nan_or_inf": 2, "incr_ratio": 2.0,
        "decr_ratio": 0.8, "use_dynamic_loss_scaling": True, "custom_white_list": [], "custom_black_list": [],
        "custom_black_varnames": [], "use_pure_fp16": False, "use_fp16_guard": True, "use_pure_bf16": False,
    },
    "hybrid_configs": {"dp_degree": -1, "mp_degree": 1, "pp_degree": 1, "sharding_degree": 1, "sep_degree": 1},
}  # fmt: skip
# These cannot change a result. `a_sync` concerns parameter servers, of which there are none.
_HINTS: dict[str, Any] = {
    "build_strategy": None, "execution_strategy": None, "a_sync": True, "recompute": False, "sync_nccl_allreduce": True,
    "use_hierarchical_allreduce": False, "hierarchical_allreduce_inter_nranks": 1, "fuse_all_reduce_ops": True,
    "nccl_comm_num": 1, "without_graph_optimization": True, "fuse_grad_merge": False,
    "fuse_grad_size_in_num": 8, "split_data": True, "heter_ccl_mode": False, "cudnn_exhaustive_search": False,
    "conv_workspace_size_limit": 512, "cudnn_batchnorm_spatial_persistent": False, "a_sync_configs": {},
    "recompute_configs": {},
}  # fmt: skip
# These must stay off, so their "_configs" have no effect.
_REFUSED = (
    "sharding", "pipeline", "tensor_parallel", "localsgd", "adaptive_localsgd", "dgc", "gradient_merge", "lars", "lamb",
    "qat", "asp", "fp16_allreduce", "elastic", "auto", "semi_auto", "auto_search", "adam_d2sum", "is_fl_ps_mode",
    "is_with_coordinator", "trainer_desc_configs", "fs_client_param", "sparse_table_configs", "fleet_desc_configs",
)  # fmt: skip
_DEFAULTS = _HONOURED | _HINTS | dict.fromkeys(_REFUSED, False)
_DEFAULTS |= {f"{name}_configs": {} for name in _REFUSED[: _REFUSED.index("asp")]}


class DistributedStrategy:
    """Settings for `fleet`, as attributes. A dict that is assigned changes only the keys that it has."""

    def __init__(self) -> None:
        vars(self).update({name: copy.deepcopy(value) for name, value in _DEFAULTS.items()})

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"DistributedStrategy has no option {name!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        old = getattr(self, name)
        vars(self)[name] = old | value if isinstance(old, dict) else value
        try:
            self._check()
        except Exception:
            vars(self)[name] = old
            raise

    def _check(self) -> None:
        refused = [name for name in _REFUSED if getattr(self, name)]
        for name in "amp_configs", "gradient_scale_configs":
            refused += [
                f"{name}[{key!r}]" for key, on in getattr(self, name).items() if on and key not in _HONOURED[name]
            ]
        for key, degree in self.hybrid_configs.items():
            if key.endswith("_degree") and key != "dp_degree" and degree > 1:
                refused.append(f"hybrid_configs[{key!r}]={degree}")
        scaling = self.gradient_scale_configs
        if scaling["scale_strategy"] not in ("avg", "sum") or scaling["scale_gradient"]:
            refused.append(f"gradient_scale_configs={scaling}")
        if getattr(self.build_strategy, "sync_batch_norm", False) and not self.sync_batch_norm:
            refused.append("build_strategy.sync_batch_norm")
        if getattr(getattr(self.build_strategy, "gradient_scale_strategy", None), "value", 0):
            refused.append("build_strategy.gradient_scale_strategy")
        if refused:
            raise NotImplementedError(
                f"DistributedStrategy: {refused[0]} is not supported; proa is data parallel only."
            )

    def _how(self) -> str:
        return "sum" if self.gradient_scale_configs["scale_strategy"] == "sum" else "mean"

    def __repr__(self) -> str:
        changed = [f"{name}={value!r}" for name, value in vars(self).items() if value != _DEFAULTS[name]]
        return f"DistributedStrategy({', '.join(changed)})"
