"""Fluid's imperative mode."""
# ruff: noqa: F403

from proa._lib import paths as _paths
from proa.compat.fluid.dygraph import amp, base, checkpoint, jit, layers, learning_rate_scheduler, nn, parallel
from proa.compat.fluid.dygraph.amp import *
from proa.compat.fluid.dygraph.base import *
from proa.compat.fluid.dygraph.checkpoint import *
from proa.compat.fluid.dygraph.jit import (
    ProgramTranslator,
    TracedLayer,
    TranslatedLayer,
    declarative,
    dygraph_to_static_func,
)
from proa.compat.fluid.dygraph.layers import *
from proa.compat.fluid.dygraph.learning_rate_scheduler import *
from proa.compat.fluid.dygraph.nn import *
from proa.compat.fluid.dygraph.parallel import *

__all__ = ["jit", "declarative", "dygraph_to_static_func", "ProgramTranslator", "TracedLayer", "TranslatedLayer"]
__all__ += [
    name for module in (amp, base, checkpoint, layers, learning_rate_scheduler, nn, parallel) for name in module.__all__
]

_paths.provide(
    __name__,
    {
        "container": f"{__name__}.layers",
        "backward_strategy": f"{__name__}.base",
        "io dygraph_to_static dygraph_to_static.program_translator": f"{__name__}.jit",
    },
)

# What the 2.0 beta had on `paddle` and `paddle.jit`.
_paths.older_names["proa.jit"] = {
    name: getattr(jit, name) for name in ("SaveLoadConfig", "ProgramTranslator", "TracedLayer")
}
_paths.older_names["proa"] = {
    name: getattr(module, name)
    for module, names in (
        (base, "to_variable BackwardStrategy"),
        (jit, "SaveLoadConfig"),
        (parallel, "prepare_context ParallelEnv"),
        (
            learning_rate_scheduler,
            "NoamDecay PiecewiseDecay NaturalExpDecay ExponentialDecay InverseTimeDecay PolynomialDecay CosineDecay",
        ),
    )
    for name in names.split()
}
