"""Process-wide settings. Both modes run on the one engine, and every device target on the machine at hand."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from proa._lib.places import select

__all__ = [
    "GRAPH_MODE", "PYNATIVE_MODE", "STRICT", "COMPATIBLE", "LAX", "ParallelMode", "set_context", "get_context",
    "set_device", "set_auto_parallel_context", "get_auto_parallel_context", "reset_auto_parallel_context",
    "set_ps_context", "get_ps_context", "reset_ps_context",
]  # fmt: skip

GRAPH_MODE, PYNATIVE_MODE = 0, 1
STRICT, COMPATIBLE, LAX = 0, 1, 2

_TARGETS = ("CPU", "GPU", "Ascend", "Davinci")
# These tune the original's compiler, memory and logs. They are stored, and cannot change a result here.
_WITHOUT_EFFECT = """
    save_graphs save_graphs_path enable_graph_kernel graph_kernel_flags max_call_depth max_device_memory
    variable_memory_max_size mempool_block_size reserve_class_name_in_scope enable_reduce_precision enable_dump
    save_dump_path enable_profiling profiling_options enable_auto_mixed_precision enable_sparse print_file_path
    check_bprop precompile_only env_config_path auto_tune_mode grad_for_scalar enable_compile_cache compile_cache_path
    pynative_synchronize runtime_num_threads inter_op_parallel_num disable_format_transform support_binary
    memory_optimize_level memory_offload deterministic op_timeout ascend_config gpu_config jit_config jit_syntax_level
    aoe_tune_mode aoe_config debug_level exec_order enable_task_sink enable_loop_sink enable_mem_reuse enable_hccl
    save_ms_model save_ms_model_path load_compile_cache save_compile_cache
"""
_state = SimpleNamespace(mode=PYNATIVE_MODE, device_target="CPU", device_id=0, **dict.fromkeys(_WITHOUT_EFFECT.split()))


def set_context(**kwargs: Any) -> None:
    """Change settings by name."""
    for key, value in kwargs.items():
        if key not in vars(_state):
            raise ValueError(f"set_context: there is no setting {key!r}.")
        if key == "mode" and value not in (GRAPH_MODE, PYNATIVE_MODE):
            raise ValueError(f"set_context: mode must be GRAPH_MODE or PYNATIVE_MODE, got {value!r}.")
        if key == "device_target" and value not in _TARGETS:
            raise ValueError(f"set_context: device_target must be 'CPU', 'GPU' or 'Ascend', got {value!r}.")
    target, number = (kwargs.get(key, getattr(_state, key)) for key in ("device_target", "device_id"))
    if "device_target" in kwargs or ("device_id" in kwargs and target == "GPU"):
        select("set_context", f"gpu:{number}" if target == "GPU" and number else target.replace("Davinci", "Ascend"))
    vars(_state).update(kwargs)


def get_context(attr_key: str) -> Any:
    """A setting, as the program made it."""
    if attr_key not in vars(_state):
        raise ValueError(f"get_context: there is no setting {attr_key!r}.")
    return getattr(_state, attr_key)


def set_device(device_target: str, device_id: int | None = None) -> None:
    """`set_context` for the device."""
    set_context(device_target=device_target, device_id=device_id or 0)


class ParallelMode:
    """The names of the ways to spread training over devices."""

    STAND_ALONE = "stand_alone"
    DATA_PARALLEL = "data_parallel"
    HYBRID_PARALLEL = "hybrid_parallel"
    SEMI_AUTO_PARALLEL = "semi_auto_parallel"
    AUTO_PARALLEL = "auto_parallel"
    MODE_LIST = (STAND_ALONE, DATA_PARALLEL, HYBRID_PARALLEL, SEMI_AUTO_PARALLEL, AUTO_PARALLEL)


_PARALLEL_DEFAULTS: dict[str, Any] = {
    "parallel_mode": ParallelMode.STAND_ALONE, "device_num": None, "global_rank": None, "gradients_mean": False,
    "mirror_mean": False, "gradient_fp32_sync": True, "parameter_broadcast": False, "all_reduce_fusion_config": [],
    "full_batch": False, "enable_parallel_optimizer": False, "pipeline_stages": 1, "grad_accumulation_step": 1,
    "search_mode": "recursive_programming", "auto_parallel_search_mode": "recursive_programming", "comm_fusion": None,
    "loss_repeated_mean": True, "dataset_strategy": "data_parallel", "strategy_ckpt_load_file": "",
    "strategy_ckpt_save_file": "", "enable_alltoall": False, "parallel_optimizer_config": None,
}  # fmt: skip
_parallel = dict(_PARALLEL_DEFAULTS)


def _place() -> Any:
    from proa._lib.communication.ranks import place  # which most programs never need

    return place()


def set_auto_parallel_context(**kwargs: Any) -> None:
    """Change the settings of parallel training, in which each device is a process that a launcher has started."""
    size = _place().size
    for key, value in kwargs.items():
        if key not in _parallel:
            raise ValueError(f"set_auto_parallel_context: there is no setting {key!r}.")
        if key == "parallel_mode" and value not in ParallelMode.MODE_LIST:
            raise ValueError(f"set_auto_parallel_context: parallel_mode must be a ParallelMode, got {value!r}.")
        if key == "device_num" and value not in (1, size):
            raise RuntimeError(
                f"set_auto_parallel_context: device_num={value}, but this job has {size} process(es). "
                f"Start it with `proa launch -n {value}`."
            )
        if size > 1 and ((key == "parallel_mode" and "auto" in value) or (key == "full_batch" and value)):
            raise NotImplementedError(f"set_auto_parallel_context: {key}={value!r} is not supported on several ranks.")
        if key in ("pipeline_stages", "grad_accumulation_step") and value != 1:
            raise NotImplementedError(f"set_auto_parallel_context: {key}={value} is not supported; it must be 1.")
    _parallel.update(kwargs)
    for key in ("mirror_mean", "gradients_mean"):  # The first is the name in 0.x.
        if key in kwargs:
            _parallel.update(mirror_mean=kwargs[key], gradients_mean=kwargs[key])


def get_auto_parallel_context(attr_key: str) -> Any:
    """A setting of parallel training."""
    if attr_key not in _parallel:
        raise ValueError(f"get_auto_parallel_context: there is no setting {attr_key!r}.")
    if _parallel[attr_key] is None and attr_key in ("device_num", "global_rank"):
        return _place().size if attr_key == "device_num" else _place().rank
    return _parallel[attr_key]


def reset_auto_parallel_context() -> None:
    """Return to training on one device."""
    _parallel.update(_PARALLEL_DEFAULTS)


def set_ps_context(**kwargs: Any) -> None:
    """Accepts only that there are no parameter servers."""
    if kwargs.get("enable_ps"):
        raise NotImplementedError("set_ps_context: parameter servers are not supported. Use DATA_PARALLEL.")


def get_ps_context(attr_key: str) -> bool:
    """False, since there are no parameter servers."""
    return False


def reset_ps_context() -> None:
    """Nothing, since there are no parameter servers."""
