"""The path under which programs import the default collation."""

from proa.io.dataloader import collate
from proa.io.dataloader.collate import default_collate_fn

__all__ = ["collate", "default_collate_fn"]
