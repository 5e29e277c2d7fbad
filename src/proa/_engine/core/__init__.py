"""Tensors, primitives, the recorder and autograd."""

from proa._engine.core import complex_ops as complex_ops  # gives primitives their forms on complex numbers
from proa._engine.core import ending as ending  # reports a failed check at exit
from proa._engine.core import float8 as float8  # and on 8-bit floats
from proa._engine.core import operators as operators  # gives tensors their arithmetic
