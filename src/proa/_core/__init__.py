"""Tensors, primitives, the recorder and autograd."""

from proa._core import ending as ending  # reports a failed check at exit
from proa._core import operators as operators  # gives tensors their arithmetic
