"""Compiles the training steps for an H100 on a machine that has no GPU, and prints a Markdown table. Nothing is run.

    export JAX_PLATFORMS=cpu JAX_SKIP_CUDA_CONSTRAINTS_CHECK=1
    proa run --device xla:cpu gpu_compile.py [NAME[:MODE[:BATCH]] ...]

It needs the `cuda` extra, whose compiler works without a driver when it is told what the device is like.
"""

import os
import re
import sys
import time

import jax
import steps_paddle
from gpu import WORKLOADS
from jax.experimental import topologies

from proa._engine.backends.xla import plan

H100 = """
    platform_name: "CUDA" device_description_str: "H100" dnn_version_info { major: 9 minor: 8 }
    gpu_device_info {
        cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
        threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
        block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
        registers_per_core_limit: 65536 registers_per_block_limit: 65536
        shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448 shared_memory_per_core: 233472
        l2_cache_size: 52428800 device_memory_size: 85000000000 memory_bandwidth: 3350000000000
    }
"""


def absent_gpu():
    """A sharding that stands for the GPU."""
    jax.devices()  # which loads the plug-in
    topology = topologies.get_topology_desc("absent", "cuda", target_config=H100, topology="1x1x1")
    return jax.sharding.SingleDeviceSharding(topology.devices[0])


def compiled(stage, sharding):
    def described(shape, dtype):
        return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)

    donated, kept = (
        [described(plan._stored_shape(var), var.spec.dtype.numpy) for var in group]
        for group in (stage.donated, stage.kept)
    )
    words = [described((len(group),), dtype) for group, dtype in zip(stage.numbers, ("float64", "int64"))]
    function = jax.jit(stage._traced, donate_argnums=0, out_shardings=sharding, compiler_options=plan._OPTIONS)
    with jax.enable_x64(True):
        return function.lower(donated, kept, words).compile()


def main():
    sharding, plans = absent_gpu(), []
    plan._Run.run = lambda self: plans.append(self.plan)
    print("| Step | Executables | Kernels | Device memory, MB | Seconds to compile |\n|---|---|---|---|---|")
    for row in sys.argv[1:] or [name.replace("_amp", ":float16:32") for name in WORKLOADS]:
        name, mode, batch = [*row.split(":"), *["eager", "0"][row.count(":") :]]
        os.environ["BENCHMARK_BATCH"] = batch
        step, batches = steps_paddle.make_step(name, mode)
        plans.clear()
        step(*batches[0])
        start = time.perf_counter()
        executables = [compiled(stage, sharding) for each in plans for stage in each.stages]
        seconds = time.perf_counter() - start
        kernels = sum(len(re.findall(r" (?:fusion|custom-call)\(", each.as_text())) for each in executables)
        memory = max(each.memory_analysis().temp_size_in_bytes for each in executables)
        memory += max(each.memory_analysis().argument_size_in_bytes for each in executables)
        print(f"| {row} | {len(executables)} | {kernels} | {memory / 1e6:,.0f} | {seconds:.0f} |", flush=True)


if __name__ == "__main__":
    main()
