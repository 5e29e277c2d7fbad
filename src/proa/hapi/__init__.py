"""The high-level API: a training loop around a network, and reports on a network's size."""

from proa._lib import paths as _paths
from proa.hapi import callbacks as callbacks
from proa.hapi._flops import flops
from proa.hapi._model import Model
from proa.hapi._summary import summary

__all__ = ["Model", "summary", "flops"]

_paths.provide(
    __name__,
    {
        "model model_summary": "proa.hapi",
        "dynamic_flops static_flops": "proa.hapi._flops",
        "hub": "proa.hub",
    },
)
