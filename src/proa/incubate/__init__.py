"""The parts of Paddle's experimental package that published programs use."""

from proa import geometric as _geometric
from proa._lib import paths as _paths
from proa._lib.spellings import also as _also
from proa._lib.unsupported import unsupported as _unsupported
from proa.incubate import autograd, nn
from proa.incubate._averaging import LookAhead, ModelAverage
from proa.incubate._functions import identity_loss, softmax_mask_fuse, softmax_mask_fuse_upper_triangle

graph_send_recv = _also(pool_type="reduce_op")(_geometric.send_u_recv)
segment_sum, segment_mean = _geometric.segment_sum, _geometric.segment_mean
segment_min, segment_max = _geometric.segment_min, _geometric.segment_max

_ON_GPUS = "it serves training on GPUs whose memory is short."
async_offload, async_offload_with_offset, create_async_load, deep_gemm = (
    _unsupported(f"paddle.incubate.{name}", _ON_GPUS)
    for name in ("async_offload", "async_offload_with_offset", "create_async_load", "fp8.deep_gemm")
)

__all__ = [
    "autograd", "nn", "LookAhead", "ModelAverage", "identity_loss", "softmax_mask_fuse",
    "softmax_mask_fuse_upper_triangle", "graph_send_recv", "segment_sum", "segment_mean", "segment_min", "segment_max",
]  # fmt: skip

_paths.provide(
    __name__,
    {
        "layers layers.nn operators": "proa.incubate._functions",
        "optimizer": "proa.incubate._averaging proa.optimizer",
        "tensor tensor.manipulation tensor.math fp8": __name__,
        "multiprocessing": "multiprocessing",  # Tensors can be pickled as they are.
    },
)
