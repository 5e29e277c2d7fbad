"""The generated names of layers and parameters."""

from proa._lib.names import UniqueNameGenerator as UniqueNameGenerator
from proa._lib.names import generate, guard, switch

__all__ = ["generate", "guard", "switch"]
