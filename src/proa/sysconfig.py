"""Where Paddle keeps the files that C++ operators are built against. proa has none."""

from proa._lib.unsupported import unsupported

__all__ = ["get_include", "get_lib"]

get_include = unsupported("paddle.sysconfig.get_include", "it has no C++ headers.")
get_lib = unsupported("paddle.sysconfig.get_lib", "it has no C++ libraries.")
