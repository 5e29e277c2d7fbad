"""The back end for GPUs: a graph is interpreted with `jax.lax` under `jax.jit`, which makes it one XLA executable."""
