"""Begins each exchange between ranks as soon as its operands exist, so that it travels while later kernels run."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence

from proa._engine.backends.cpu.commands import Command, HostCall, Launch, Storage, flattened


def overlapped(commands: Sequence[Command]) -> list[Command]:
    """`commands`, with each exchange that may overlap split into its beginning and, where it stood, its end.

    A beginning passes no check and no other beginning, so the ranks still exchange in the order of the program.
    """
    result: list[Command] = []
    for index, command in enumerate(commands):
        if isinstance(command, HostCall) and command.op.name == "all_reduce" and command.op.attrs["peers"].overlaps:
            _insert_early(result, dataclasses.replace(command, outputs=[], part="beginning", exchange=index))
            command = dataclasses.replace(command, inputs=[], part="end", exchange=index)
        result.append(command)
    return result


def _touched(command: Command) -> set[Storage]:
    return {view.storage for step in flattened([command]) for view in step.views()}


def _insert_early(commands: list[Command], beginning: HostCall) -> None:
    moved: list[Command] = [beginning]
    operands, place = _touched(beginning), len(commands)
    while place:
        earlier = commands[place - 1]
        if earlier.can_fail and not (isinstance(earlier, HostCall) and earlier.part == "end"):
            break
        if not operands.isdisjoint(touched := _touched(earlier)):
            # A launch that touches nothing else comes along: one fills in the number of the exchange.
            if not (isinstance(earlier, Launch) and len(touched) == 1):
                break
            moved.insert(0, commands.pop(place - 1))
        place -= 1
    commands[place:place] = moved
