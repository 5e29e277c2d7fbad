"""The path under which programs import the default collation."""

from proa._lib.paths import provide
from proa._lib.workers.collate import default_collate_fn

__all__ = ["default_collate_fn"]

provide(__name__, {"collate": "proa._lib.workers.collate"})
