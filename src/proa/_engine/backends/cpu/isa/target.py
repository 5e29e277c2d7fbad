"""What generated code may assume of the machine."""

from __future__ import annotations

from typing import NamedTuple


class Target(NamedTuple):
    """The defaults serve an instruction set that has no module."""

    triple: str
    cpu: str
    features: str
    vector_bytes: int
    tile_vectors: int = 2  # across a product's tile, whose six rows and one row of B must fit in the registers
    prefetches: bool = False  # whether tiles gain by asking for their operands ahead
    has_fma: bool = True
    has_float16: bool = False  # whether it converts to and from float16 in hardware
    has_masked_loads: bool = False  # If not, the tail of a row moves by one plain access for each bit of its length.
    has_masked_stores: bool = False
    spin_hint: tuple[str, ...] = ()  # the declaration and the call of what tells a core that it is only waiting


def spelled(features: dict[str, bool]) -> str:
    return ",".join(("+" if present else "-") + name for name, present in sorted(features.items()))
