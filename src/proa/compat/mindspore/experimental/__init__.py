"""Interfaces that MindSpore has not settled."""

from proa.compat.mindspore.experimental import optim

__all__ = ["optim"]
