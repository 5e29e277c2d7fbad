"""Which process of how many this is, as the launcher's environment tells it. Nothing here needs MPI."""

from __future__ import annotations

import math
import os
from typing import NamedTuple

from proa._ir.settings import SettingError

TIMEOUT = "PROA_DISTRIBUTED_TIMEOUT"

# The variables for the number of ranks, the rank, and the rank on its machine. The first launcher found counts.
LAUNCHERS = (
    ("PADDLE_TRAINERS_NUM", "PADDLE_TRAINER_ID", "PADDLE_RANK_IN_NODE"),
    ("PMI_SIZE", "PMI_RANK", "MPI_LOCALRANKID"),
    ("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK"),
    ("SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_LOCALID"),
)


class Place(NamedTuple):
    size: int
    rank: int
    local_rank: int


def place() -> Place:
    for names in LAUNCHERS:
        if size := os.environ.get(names[0]):
            rank = os.environ.get(names[1], "0")
            if not (size.isdecimal() and rank.isdecimal() and int(rank) < int(size)):
                raise SettingError(f"{names[1]}={rank!r} is not a rank among {names[0]}={size!r}.")
            # Slurm's PMI gives the first two, and leaves the third to Slurm.
            agreeing = (os.environ.get(local) for _, own, local in LAUNCHERS if os.environ.get(own) == rank)
            return Place(int(size), int(rank), int(next(filter(None, agreeing), rank)))
    return Place(1, 0, 0)


def timeout() -> float:
    """The seconds that a rank waits for another."""
    text = os.environ.get(TIMEOUT) or "1800"
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise SettingError(f"{TIMEOUT}={text!r} is not valid; give a positive number of seconds.")
    return seconds
