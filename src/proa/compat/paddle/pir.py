"""Paddle 3's names for the parts of a static program."""

from proa.static import Program
from proa.static import Variable as Value

__all__ = ["Program", "Value"]
