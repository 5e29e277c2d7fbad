"""One row for each sequence."""

from proa._lib.programs.sequence import sequence_first_step, sequence_last_step, sequence_pool

__all__ = ["sequence_pool", "sequence_first_step", "sequence_last_step"]
