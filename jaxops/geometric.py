"""Message passing and segment reductions. An index of -1 marks padding in all of them."""

from jaxops._ops.geometric.graph import Graph, make_graph
from jaxops._ops.geometric.message_passing import send_u_recv, send_ue_recv, send_uv
from jaxops._ops.geometric.segments import (
    degree,
    segment_max,
    segment_mean,
    segment_min,
    segment_softmax,
    segment_sum,
)

__all__ = [
    "Graph",
    "degree",
    "make_graph",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_softmax",
    "segment_sum",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
]
