"""The table of lowering rules. A rule takes arrays and attributes, as the primitive's NumPy reference does."""

from __future__ import annotations

from proa._engine.backends.rules import Rules

RULES = Rules()
lowers = RULES.lowers
