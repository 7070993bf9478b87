"""Message passing, segments, and the sampling of neighbours."""

from typing import Any

import numpy as np

from jaxops import geometric
from jaxops._models.detached import Concrete, as_concrete
from jaxops._models.interpreter import Run
from jaxops._models.operands import OneSize, Tensor, Unchanged
from jaxops._models.registry import translates

_POOLS = {
    "SUM": geometric.segment_sum,
    "MEAN": geometric.segment_mean,
    "MAX": geometric.segment_max,
    "MIN": geometric.segment_min,
}
# A difference or a quotient is saved as a sum or a product.
_MESSAGES = {"message_op": ("ADD", "MUL")}
_REDUCTIONS = {"reduce_op": tuple(_POOLS)}


@translates("send_u_recv", accepts=_REDUCTIONS)
def send_u_recv(x: Tensor, src: Tensor, dst: Tensor, out_size: OneSize, *, reduce_op: str) -> Any:
    """The op's second result, the counts, is only for its gradient."""
    return geometric.send_u_recv(x, src, dst, reduce_op, out_size)


@translates("send_ue_recv", accepts=_MESSAGES | _REDUCTIONS)
def send_ue_recv(
    x: Tensor,
    y: Tensor,
    src: Tensor,
    dst: Tensor,
    out_size: OneSize,
    *,
    message_op: str,
    reduce_op: str,
) -> Any:
    """The op's second result, the counts, is only for its gradient."""
    return geometric.send_ue_recv(x, y, src, dst, message_op, reduce_op, out_size)


@translates("send_uv", accepts=_MESSAGES)
def send_uv(x: Tensor, y: Tensor, src: Tensor, dst: Tensor, *, message_op: str) -> Any:
    """A message for each edge."""
    return geometric.send_uv(x, y, src, dst, message_op)


@translates("segment_pool", accepts={"pooltype": tuple(_POOLS)})
def segment_pool(x: Tensor, segment_ids: Concrete, *, pooltype: str) -> Any:
    """The largest id decides the number of segments."""
    return _POOLS[pooltype](x, segment_ids)


def _sampling_key(sample_size: int, run: Run) -> Any:
    """With a traced key, the samplers would pad their results."""
    return None if sample_size < 0 else as_concrete(run.key(), "the random draws")


@translates("graph_sample_neighbors", results=3, ignores=["flag_perm_buffer"])
def sample_neighbors(
    row: Concrete,
    colptr: Concrete,
    nodes: Concrete,
    eids: Concrete,
    scratch: Unchanged,
    *,
    sample_size: int,
    return_eids: bool,
    run: Run,
) -> Any:
    """Neighbours, their counts, and on request their edges."""
    key = _sampling_key(sample_size, run)
    return geometric.sample_neighbors(row, colptr, nodes, sample_size, eids, return_eids, key=key)


@translates("weighted_sample_neighbors", results=3)
def weighted_sample_neighbors(
    row: Concrete,
    colptr: Concrete,
    weight: Concrete,
    nodes: Concrete,
    eids: Concrete,
    *,
    sample_size: int,
    return_eids: bool,
    run: Run,
) -> Any:
    """Neighbours, their counts, and on request their edges."""
    return geometric.weighted_sample_neighbors(
        row,
        colptr,
        weight,
        nodes,
        sample_size,
        eids,
        return_eids,
        key=_sampling_key(sample_size, run),
    )


@translates("reindex_graph", results=3)
def reindex_graph(x: Concrete, neighbors: Concrete, count: Concrete, *scratch: Unchanged) -> Any:
    """With several kinds of edge, their neighbours and their counts come joined."""
    if len(count) <= len(x):
        return geometric.reindex_graph(x, neighbors, count)
    counts = np.asarray(count).reshape(-1, len(x))
    kinds = np.split(np.asarray(neighbors), np.cumsum(counts.sum(1))[:-1])
    return geometric.reindex_heter_graph(x, kinds, list(counts))
