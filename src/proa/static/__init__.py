"""Descriptions of tensors that do not exist yet."""

from proa.static._input_spec import InputSpec

__all__ = ["InputSpec"]
