"""Message passing, segment reductions and edge-list utilities. An index of -1 marks padding."""

from jaxops._ops.geometric.custom.send_recv import send_recv
from jaxops._ops.geometric.edge_lists.batches import GraphBatch, batch_graphs
from jaxops._ops.geometric.edge_lists.editing import Subgraph, add_self_loops, subgraph
from jaxops._ops.geometric.edge_lists.reindexing import reindex_graph, reindex_heter_graph
from jaxops._ops.geometric.edge_lists.sampling import sample_neighbors, weighted_sample_neighbors
from jaxops._ops.geometric.edge_lists.triplets import Triplets, triplets
from jaxops._ops.geometric.graph import Graph, make_graph
from jaxops._ops.geometric.message_passing import send_u_recv, send_ue_recv, send_uv
from jaxops._ops.geometric.ranking import segment_argmax, segment_argmin, segment_topk
from jaxops._ops.geometric.segments import (
    degree,
    edge_softmax,
    segment_max,
    segment_mean,
    segment_min,
    segment_softmax,
    segment_sum,
)
from jaxops._ops.geometric.statistics import segment_logsumexp, segment_std, segment_var

__all__ = [
    "Graph",
    "GraphBatch",
    "Subgraph",
    "Triplets",
    "add_self_loops",
    "batch_graphs",
    "degree",
    "edge_softmax",
    "make_graph",
    "reindex_graph",
    "reindex_heter_graph",
    "sample_neighbors",
    "segment_argmax",
    "segment_argmin",
    "segment_logsumexp",
    "segment_max",
    "segment_mean",
    "segment_min",
    "segment_softmax",
    "segment_std",
    "segment_sum",
    "segment_topk",
    "segment_var",
    "send_recv",
    "send_u_recv",
    "send_ue_recv",
    "send_uv",
    "subgraph",
    "triplets",
    "weighted_sample_neighbors",
]
