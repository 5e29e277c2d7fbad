"""What a process is for, and the small exchanges between workers. Every process is a worker."""

from __future__ import annotations

import enum
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from proa._lib.communication.communicator import Communicator, world
from proa.distributed._groups import Group, ParallelEnv, get_rank, get_world_size, new_group

NO_SERVERS = "there are no parameter servers, only collective training."


class Role(enum.IntEnum):
    """The parts that a process can play in Paddle."""

    WORKER, SERVER, HETER_WORKER, ALL, COORDINATOR = range(1, 6)


class PaddleCloudRoleMaker:
    """The role that the launcher has given this process."""

    def __init__(self, is_collective: bool = False, **kwargs: Any) -> None:
        if os.environ.get("TRAINING_ROLE", "TRAINER") != "TRAINER" or os.environ.get("PADDLE_PSERVERS_IP_PORT_LIST"):
            raise NotImplementedError(f"TRAINING_ROLE or PADDLE_PSERVERS_IP_PORT_LIST is set, but {NO_SERVERS}")

    def worker_index(self) -> int:
        """This process's rank."""
        return get_rank()

    def worker_num(self) -> int:
        """The number of ranks."""
        return get_world_size()

    def is_first_worker(self) -> bool:
        """Whether this is rank 0."""
        return get_rank() == 0

    def is_worker(self) -> bool:
        """Always true."""
        return True

    def is_server(self) -> bool:
        """Always false."""
        return False

    def server_num(self) -> int:
        """Always 0."""
        return 0

    def server_endpoints(self, to_string: bool = False) -> list[str] | str:
        """Always empty."""
        return "" if to_string else []

    def worker_endpoints(self, to_string: bool = False) -> list[str] | str:
        """What PADDLE_TRAINER_ENDPOINTS lists. MPI does not need it."""
        endpoints = ParallelEnv().trainer_endpoints
        return ",".join(endpoints) if to_string else endpoints


class UserDefinedRoleMaker(PaddleCloudRoleMaker):
    """A role that the program states, which must be the one that the launcher has given."""

    def __init__(self, is_collective: bool = False, init_gloo: bool = False, **kwargs: Any) -> None:
        super().__init__(is_collective)
        if kwargs.get("role", Role.WORKER) != Role.WORKER or kwargs.get("server_endpoints"):
            raise NotImplementedError(f"UserDefinedRoleMaker: role or server_endpoints needs a server; {NO_SERVERS}")
        for name, actual in ("current_id", get_rank()), ("worker_num", get_world_size()):
            if kwargs.get(name, actual) != actual:
                raise ValueError(f"UserDefinedRoleMaker: {name} is {kwargs[name]}, but the launcher says {actual}.")


def _workers(comm_world: str) -> Communicator:
    if comm_world not in ("worker", "all"):
        raise NotImplementedError(f"comm_world={comm_world!r} is not supported: {NO_SERVERS}")
    return world()


class UtilBase:
    """Exchanges of plain numbers and arrays between the workers."""

    def all_reduce(self, input: Any, mode: str = "sum", comm_world: str = "worker") -> np.ndarray:
        """The "sum", "max" or "min" of `input` over the workers."""
        if mode not in ("sum", "max", "min"):
            raise ValueError(f"all_reduce: mode must be 'sum', 'max' or 'min', got {mode!r}.")
        parts = _workers(comm_world).gather_objects(np.asarray(input), f"util.all_reduce ({mode})")
        return np.asarray(getattr(np, mode)(parts, axis=0))

    def all_gather(self, input: Any, comm_world: str = "worker") -> list[Any]:
        """The `input` of each worker."""
        return _workers(comm_world).gather_objects(input, "util.all_gather")

    def barrier(self, comm_world: str = "worker") -> None:
        """Wait for every worker."""
        _workers(comm_world).barrier()

    def get_file_shard(self, files: Sequence[str]) -> list[str]:
        """This worker's run of `files`. The first workers get one more if they do not divide evenly."""
        if not isinstance(files, list | tuple):
            raise TypeError(f"get_file_shard: expected a list of files, got {type(files).__name__}.")
        return [files[index] for index in np.array_split(np.arange(len(files)), get_world_size())[get_rank()]]

    def print_on_rank(self, message: Any, rank_id: int) -> None:
        """Print `message` on one worker."""
        if get_rank() == rank_id:
            print(message)


class HybridCommunicateGroup:
    """How the job is divided: all ranks are data parallel, and each is alone in every other way."""

    def __init__(self) -> None:
        self.nranks, self.global_rank = get_world_size(), get_rank()
        everyone, alone = new_group(), new_group([get_rank()])
        for kind in "data", "model", "pipe", "sharding", "sep":
            self._describe(kind, everyone if kind == "data" else alone)

    def _describe(self, kind: str, group: Group) -> None:
        answers = {"group": group, "rank": group.rank, "world_size": group.nranks, "group_src_rank": group.ranks[0]}
        for name, answer in answers.items():
            setattr(self, f"get_{kind}_parallel_{name}", lambda answer=answer: answer)

    def get_global_rank(self) -> int:
        """This process's rank in the job."""
        return self.global_rank

    def get_stage_id(self) -> int:
        """Always 0, as there is no pipeline."""
        return 0
