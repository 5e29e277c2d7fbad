"""The path under which programs import the default collation."""

from proa.io.dataloader import collate

__all__ = ["collate"]
