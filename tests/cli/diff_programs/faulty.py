"""`train.py`, on a proa in which the variable FAULT has planted something."""

import os

import train

import proa
from proa._engine.core.primitives import elementwise
from proa._lib.optimization import schedules
from proa.nn.functional import _activation

FAULT = os.environ.get("FAULT")
if FAULT == "value":
    _activation._leaky_relu = lambda x, slope: elementwise.where(x < 0, x * slope * 2, x)
if FAULT == "schedule":
    schedules._cos = lambda angle: 1 - angle
if FAULT == "parameters":
    real = train.Net.__init__
    train.Net.__init__ = lambda self: real(self) or setattr(self, "extra", self.create_parameter([1]))
if FAULT == "path":
    proa.ones([1]).exp()
if FAULT == "crash":
    raise OSError("no such luck")
proa.ones([1]).exp()
train.main()
