"""Message passing, and the sampling of neighbours, for networks on graphs."""

from proa._lib.paths import provide
from proa.geometric._messages import (
    segment_max,
    segment_mean,
    segment_min,
    segment_sum,
    send_u_recv,
    send_ue_recv,
    send_uv,
)
from proa.geometric._sampling import reindex_graph, reindex_heter_graph, sample_neighbors, weighted_sample_neighbors

__all__ = [
    "send_u_recv", "send_ue_recv", "send_uv", "segment_sum", "segment_mean", "segment_min", "segment_max",
    "reindex_graph", "reindex_heter_graph", "sample_neighbors", "weighted_sample_neighbors",
]  # fmt: skip

provide(__name__, {"math message_passing reindex sampling": __name__})
