"""`send_recv`: message passing with a message function that the user writes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxops._core.arguments import ArrayLike, IntLike, describe
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.sizes import MAX_AXIS
from jaxops._ops.geometric.custom.messages import pass_messages
from jaxops._ops.geometric.edges import Edges
from jaxops._ops.geometric.operands import as_edges, as_out_size, as_reduction, as_rows

# Stands in for the number of nodes when no argument gives it.
_UNKNOWN_COUNT = MAX_AXIS - 1


@op
@poisoning
def send_recv(
    message: Callable[[Any, Any, Any], Any],
    src_index: ArrayLike,
    dst_index: ArrayLike,
    name: str | None = None,
    *,
    src: Any = None,
    dst: Any = None,
    edge: Any = None,
    reduce_op: str | None = "sum",
    out_size: IntLike | None = None,
) -> Any:
    """Compute your own message for each edge, and reduce the messages at its target.

    The edges are processed in chunks, so no edges-by-features array is built unless an argument or
    the result is one. That holds in any mode and at any order of differentiation. Arrays that
    `message` closes over, such as a layer's weights, get gradients. The features of padded edges
    affect no result or gradient, even if they are NaN. A node that receives nothing is 0. Paddle
    has no counterpart.

    `message` must support reverse mode, from which all derivatives are derived. If it uses a custom
    derivative rule, that rule must give zeros for a cotangent of zeros, and must take traced values
    as arguments rather than close over them.

    Args:
        message: A pure function `(src_row, dst_row, edge_row)` of one edge, which returns an array
            or a pytree of arrays. It gets None for features that are not given.
        src_index: Each edge's source: E integers, in any order. -1 at either end marks padding.
        dst_index: Each edge's target.
        src: Source features: an array of shape (N, ...), or a pytree of them.
        dst: Target features, of shape (M, ...).
        edge: Edge features, of shape (E, ...). Random keys can be among them.
        reduce_op: Static. "sum", "mean", "max" or "min", where ties share the gradient; or None,
            for the messages themselves, which are 0 for padding.
        out_size: Static. The number of targets; None, 0 or less means M if `dst` is given, and
            otherwise N.

    Returns:
        What `message` returns, with a new first axis of size `out_size`, or of size E if
        `reduce_op` is None.

    Examples:
        >>> def force(source, target, weight):
        ...     return weight * (source - target)
        >>> x, weights = jnp.array([1.0, 5.0]), jnp.array([0.5, jnp.nan])
        >>> jaxops.geometric.send_recv(force, [1, -1], [0, 0], src=x, dst=x, edge=weights).tolist()
        [2.0, 0.0]
    """
    (src, sources), (dst, rows) = as_rows(src, "src"), as_rows(dst, "dst")
    size = as_out_size(out_size, sources if rows is None else rows)
    if size is None and reduce_op is not None:
        raise error(
            ValueError, "without src or dst, pass out_size to say how many targets there are."
        )
    targets = size if rows is None else jax.core.min_dim(rows, size)
    counts = (_UNKNOWN_COUNT if count is None else count for count in (sources, targets))
    edges = as_edges(src_index, dst_index, *counts)
    if rows != targets:
        dst = jax.tree.map(lambda x: lax.slice_in_dim(x, 0, targets), dst)
    found = send_over(edges, message, src, dst, edge, reduce_op)
    if reduce_op is None or size == targets:
        return found
    return jax.tree.map(
        lambda x: jnp.pad(x, [(0, size - targets)] + [(0, 0)] * (x.ndim - 1)), found
    )


def send_over(
    edges: Edges, message: Any, src: Any, dst: Any, edge: Any, reduce_op: str | None
) -> Any:
    """`send_recv` over checked edges and nodes."""
    try:
        inspect.signature(message).bind(src, dst, edge)
    except TypeError:
        raise error(
            TypeError,
            "message must be a function of three arguments, (src_row, dst_row, edge_row), even "
            f"where some are None; got {describe(message)}.",
        ) from None
    edge, _ = as_rows(edge, "edge", edges.count("edge"), "edge")
    reduce_op = None if reduce_op is None else as_reduction(reduce_op)
    return pass_messages(edges, message, (src, dst, edge), reduce_op)
