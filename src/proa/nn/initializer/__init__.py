"""Rules that give parameters their first values."""

from proa._lib.initializers.base import Initializer, set_global_initializer
from proa._lib.initializers.fixed import Assign, Bilinear, Constant, Dirac
from proa._lib.initializers.random import (
    KaimingNormal,
    KaimingUniform,
    Normal,
    Orthogonal,
    TruncatedNormal,
    Uniform,
    XavierNormal,
    XavierUniform,
    calculate_gain,
)
from proa._lib.paths import provide
from proa.nn.initializer._older import (
    ConstantInitializer,
    MSRAInitializer,
    NormalInitializer,
    NumpyArrayInitializer,
    TruncatedNormalInitializer,
    UniformInitializer,
    XavierInitializer,
)

__all__ = [
    "Initializer", "set_global_initializer", "calculate_gain",
    "Constant", "Assign", "Dirac", "Bilinear",
    "Normal", "TruncatedNormal", "Uniform", "Orthogonal",
    "XavierNormal", "XavierUniform", "KaimingNormal", "KaimingUniform",
    "ConstantInitializer", "MSRAInitializer", "NormalInitializer", "NumpyArrayInitializer",
    "TruncatedNormalInitializer", "UniformInitializer", "XavierInitializer",
]  # fmt: skip

provide(__name__, {"assign bilinear constant dirac initializer kaiming normal orthogonal uniform xavier": __name__})
