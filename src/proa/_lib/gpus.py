"""Which GPUs this process may use. As in Paddle, they are numbered among those that CUDA_VISIBLE_DEVICES shows."""

from __future__ import annotations

import os

from proa._engine.backends.xla import devices as xla
from proa._engine.extras import install_hint
from proa._lib.communication import launched


def allowed() -> list[int]:
    """A rank's own GPU; for a lone process the selected ones, or else all. They may be absent."""
    chosen, count = launched.selected_gpus(), xla.count()
    if count and chosen == [launched.claimed().local_rank]:
        return [chosen[0] % count]  # Ranks outnumber the GPUs, or Slurm shows each only its own.
    return chosen or list(range(count))


def own() -> int:
    """The number of the GPU that "gpu" means."""
    return next(iter(allowed()), 0)


def usable(numbers: list[int]) -> list[int]:
    """Open these GPUs, unless others are open already, and give those that are."""
    count = xla.count()
    if present := [number for number in numbers if number < count]:
        xla.open_gpus(present)
    if xla.failure or (count and not present):
        if launched.claimed().size > 1:  # On the CPU it would hold the others up, and round differently.
            raise RuntimeError(f"Rank {launched.claimed().rank} cannot use GPU {numbers[0] if numbers else 0}.{why()}")
        return []
    return [number for number in present if number in xla.opened] or list(xla.opened)


def why() -> str:
    """What keeps this process from the machine's GPUs, as a sentence to append."""
    if count := xla.count():
        return f" It sees {count} GPU(s), and was given {allowed()}."
    if xla.failure:
        return f" CUDA failed to start: {xla.failure.rstrip('.')}."
    return f" This machine has a GPU. {install_hint('cuda')}" if xla.has_gpu_hardware() else ""


def among_visible(name: str, text: str) -> list[int]:
    """The numbers of the GPUs that a launcher is given.

    Paddle's takes entries of CUDA_VISIBLE_DEVICES. A list that is not made of those gives places in it.
    """
    numbers = launched.numbers(name, text)
    visible = [item.strip() for item in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")]
    if all(str(number) in visible for number in numbers):
        return [visible.index(str(number)) for number in numbers]
    if visible not in ([""], ["-1"]) and max(numbers) >= len(visible):
        raise ValueError(f"{name} is {text}, but CUDA_VISIBLE_DEVICES shows only {','.join(visible)}.")
    return numbers
