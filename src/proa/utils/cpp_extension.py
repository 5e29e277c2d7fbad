"""The names with which programs build operators in C++. They can be imported, and raise when they are called."""

from proa._unsupported import unsupported

__all__ = ["CppExtension", "CUDAExtension", "BuildExtension", "load", "setup", "get_build_directory"]

CppExtension, CUDAExtension, BuildExtension, load, setup, get_build_directory = (
    unsupported(f"paddle.utils.cpp_extension.{name}", "C++ operators need Paddle's runtime. Write it as a PyLayer.")
    for name in __all__
)
