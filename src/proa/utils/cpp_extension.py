"""The names with which programs build operators in C++. They can be imported, and raise when they are called."""

from proa._lib.paths import provide
from proa._lib.unsupported import unsupported

__all__ = ["CppExtension", "CUDAExtension", "BuildExtension", "load", "setup", "get_build_directory"]
__path__: list[str] = []  # so that the paths below can be imported

CUDA_HOME = None

_REASON = "C++ operators need Paddle's runtime. Write it as a PyLayer."
_NAMES = (*__all__, "load_op_meta_info_and_register_op", "_import_module_from_library", "_jit_compile")
(
    CppExtension, CUDAExtension, BuildExtension, load, setup, get_build_directory, load_op_meta_info_and_register_op,
    _import_module_from_library, _jit_compile,
) = (unsupported(f"paddle.utils.cpp_extension.{name}", _REASON) for name in _NAMES)  # fmt: skip

provide(__name__, {"cpp_extension extension_utils": __name__})
