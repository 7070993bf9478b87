"""The variance, standard deviation and logsumexp of each segment's rows."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike
from jaxops._core.asserts import assert_real
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast, inexact_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.faults import poisoning
from jaxops._core.rules import gradient_rule
from jaxops._core.staging import compiled
from jaxops._numerics.extremes import exp_minus_max
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import block_fma, direct_divide
from jaxops._ops.geometric.attention import softmax
from jaxops._ops.geometric.edges import Edges, per_row
from jaxops._ops.geometric.messages import at_edges, at_targets, in_degree
from jaxops._ops.geometric.segments import as_segments


@op
@poisoning
def segment_var(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The variance of each segment's rows, divided by n, not n - 1; 0 for an empty segment.

    Args:
        data: A real array of shape (E, ...). E may be 0.
        segment_ids: E integers, in any order; -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        A float array of shape (num_segments, ...).

    Examples:
        >>> jaxops.geometric.segment_var([1e6, 7.0, 1e6 + 4], [0, 2, 0]).tolist()
        [4.0, 0.0, 0.0]
    """
    return _statistic(*_real_segments(data, segment_ids, num_segments), kind="var")


@op
@poisoning
def segment_std(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The square root of `segment_var`. Equal rows, or an empty segment, give 0 with gradient 0.

    Args:
        data: A real array of shape (E, ...). E may be 0.
        segment_ids: E integers, in any order; -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        A float array of shape (num_segments, ...).

    Examples:
        >>> jaxops.geometric.segment_std([1.0, 7.0, 5.0], [0, 1, 0]).tolist()
        [2.0, 0.0]
    """
    return _statistic(*_real_segments(data, segment_ids, num_segments), kind="std")


@op
@poisoning
def segment_logsumexp(
    data: ArrayLike,
    segment_ids: ArrayLike,
    name: str | None = None,
    *,
    num_segments: IntLike | None = None,
) -> Array:
    """The log of each segment's summed exponentials, without overflow; -inf for an empty segment.

    Args:
        data: A real array of shape (E, ...). E may be 0.
        segment_ids: E integers, in any order; -1 marks padding.
        num_segments: Static. By default the largest id plus 1. Required if the ids are traced.

    Returns:
        A float array of shape (num_segments, ...).

    Examples:
        >>> jaxops.geometric.segment_logsumexp([1e4, 0.0], [1, 1]).tolist()
        [-inf, 10000.0]
    """
    return _statistic(*_real_segments(data, segment_ids, num_segments), kind="logsumexp")


def _real_segments(
    data: ArrayLike, segment_ids: ArrayLike, num_segments: IntLike | None
) -> tuple[Edges, Array]:
    edges, data = as_segments(data, segment_ids, num_segments)
    assert_real(data, "data", "take real and imaginary parts apart")
    return edges, data


@compiled
@chunked_under_vmap()
def _statistic(edges: Edges, data: Array, *, kind: str) -> Array:
    dtype, is_log = inexact_dtype(data.dtype), kind == "logsumexp"
    if edges.is_empty or 0 in data.shape:
        return jnp.full((edges.num_targets, *data.shape[1:]), -jnp.inf if is_log else 0, dtype)
    result = _logsumexp(edges, data) if is_log else _var_or_std(edges, data, root=kind == "std")
    return cast(result, dtype)


def _real_rows(edges: Edges, data: Array) -> Array:
    """Wide floats, with 0 for padding. Each rule makes its own, so a scan saves only `data`."""
    return jnp.where(per_row(edges.is_real(), data.ndim), widen_to_float(block_fma(data)), 0)


def _half_deviations(edges: Edges, x: Array) -> Array:
    """Half of each row's deviation from its segment's mean.

    Halving prevents overflow, and centring twice loses no digits. Clipping the first mean to the
    segment's range gives exactly 0 if all its rows are equal.
    """
    constant = lax.stop_gradient(x) / 2
    mean, low, high = (at_targets(edges, constant, kind) for kind in ("mean", "min", "max"))
    rough = x / 2 - at_edges(edges, jnp.clip(mean, low, high))
    return rough - at_edges(edges, at_targets(edges, rough, "mean"))


def _var_or_std_backward(
    g: Array, result: Array, edges: Edges, data: Array, *, root: bool
) -> tuple[None, Array]:
    derivatives = _half_deviations(edges, _real_rows(edges, data))
    if root:
        stds = at_edges(edges, result)
        derivatives = jnp.where(
            stds == 0, 0, direct_divide(derivatives, jnp.where(stds == 0, 1, stds))
        )
    counts = per_row(cast(jnp.maximum(in_degree(edges), 1), g.dtype), g.ndim)
    return None, cast(derivatives * at_edges(edges, g * ((2 if root else 4) / counts)), data.dtype)


@gradient_rule(_var_or_std_backward)
def _var_or_std(edges: Edges, data: Array, *, root: bool) -> Array:
    halves = _half_deviations(edges, _real_rows(edges, data))
    largest = at_targets(edges, abs(halves), "max")
    scaled = times_power_of_two(halves, -exponent_of(at_edges(edges, largest)))
    squares, exponent = at_targets(edges, scaled * scaled, "mean"), exponent_of(largest) + 1
    return times_power_of_two(*((jnp.sqrt(squares), exponent) if root else (squares, 2 * exponent)))


def _logsumexp_backward(g: Array, _: Array, edges: Edges, data: Array) -> tuple[None, Array]:
    return None, cast(softmax(edges, _real_rows(edges, data)) * at_edges(edges, g), data.dtype)


@gradient_rule(_logsumexp_backward)
def _logsumexp(edges: Edges, data: Array) -> Array:
    """The maximum's own term is left out of the sum, so that `log1p` keeps the small terms."""
    x = _real_rows(edges, data)
    maxima = at_targets(edges, x, "max")
    terms = exp_minus_max(x, at_edges(edges, maxima))
    ties = at_targets(edges, cast(terms == 1, x.dtype), "sum")
    rest = at_targets(edges, jnp.where(terms == 1, 0, terms), "sum")
    return jnp.where(
        ties + rest == 0, -jnp.inf, maxima + jnp.log1p(rest + jnp.maximum(ties - 1, 0))
    )
