"""What each of Paddle's operators computes, in the functions of the API. Importing this fills the table."""

from proa.static._operators import _arrays, _detection, _math, _networks, _quantized, _shapes

__all__ = ["_arrays", "_detection", "_math", "_networks", "_quantized", "_shapes"]
