"""Message passing and its gradients, written once for any way of walking the edges.

Operands have equal rank, and their axes after the first broadcast.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import DType, accumulation_dtype, cast, widen
from jaxops._core.rules import differentiated_as, gradient_rule
from jaxops._kernels.arithmetic import exact_divide, truncated_or_exact_mean
from jaxops._kernels.graph.edges import EdgeList, Ends, per_row
from jaxops._kernels.graph.features import feature_shape, sum_features
from jaxops._kernels.reductions import attains, exp_below

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MESSAGES: dict[str, Callable[[Array, Array], Array]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": exact_divide,
    "source": lambda x, _: x,
    "edge": lambda _, y: y,
}


def _edge_rule(backward: Callable[..., Any]) -> Callable[[_Function], _Function]:
    """`gradient_rule`, for which forward mode and higher orders walk the edges unsorted."""

    def rule(g: Array, result: Array, edges: EdgeList, *arrays: Any, **options: Any) -> Any:
        def fast(*args: Any) -> Any:
            return backward(*args, **options)

        def plain(g: Array, result: Array, edges: EdgeList, *arrays: Any) -> Any:
            return fast(g, result, edges.unsorted(), *arrays)

        width = math.prod(g.shape[1:])
        takes_rows = any(edges.suits_rows(side, width) for side in ("source", "target"))
        return (differentiated_as(plain, fast) if takes_rows else fast)(g, result, edges, *arrays)

    return gradient_rule(rule)


def _x_gradient(message: str, g: Array, x: Array, y: Array) -> Array:
    if message == "mul":
        return g * y
    return g / y if message == "div" else g


def _y_gradient(message: str, g: Array, x: Array, y: Array) -> Array:
    if message == "mul":
        return g * x
    if message == "div":
        return g * -(x / y) / y
    return -g if message == "sub" else g


def _operands(ends: Ends, x: Array | None, y: Array | None) -> tuple[Any, ...]:
    return None if x is None else ends.source(x), None if y is None else ends.edge(y)


def _gather_messages_backward(
    g: Array,
    result: Array,
    edges: EdgeList,
    x: Array | None,
    y: Array | None,
    *,
    message: str,
    kind: str,
) -> tuple[None, Array | None, Array | None]:
    width = math.prod(g.shape[1:])

    def wins(ends: Ends) -> Array:
        return attains(_MESSAGES[message](*_operands(ends, x, y)), ends.target(result))

    if kind != "sum":
        ties = edges.reduce(lambda ends: cast(wins(ends), g.dtype), "target", "sum", width)
        g = g / jnp.maximum(edges.across_shards(ties, "sum"), 1)

    def gradient(rule: Callable[..., Array], ends: Ends) -> Array:
        incoming, values = ends.target(g), _operands(ends, x, y)
        if kind != "sum":
            won = wins(ends)
            incoming = jnp.where(won, incoming, 0)
            # A loser may hold an infinity, or a zero divisor.
            values = tuple(None if v is None else jnp.where(won, v, 1) for v in values)
        return rule(message, incoming, *values)

    def to_x(ends: Ends) -> Array:
        assert x is not None
        return sum_features(gradient(_x_gradient, ends), x.shape[1:])

    to_y = functools.partial(gradient, _y_gradient)
    if y is None:
        return None, edges.reduce(to_x, "source", "sum", width), None
    if x is None:
        dx, dy = None, edges.map(to_y, width)
    elif kind == "sum" and message in ("add", "sub"):
        # All edges into a node get the same gradient, so its features are summed just once.
        shared = _y_gradient(message, sum_features(g, y.shape[1:]), x, y)
        dx = edges.reduce(to_x, "source", "sum", width)
        dy = edges.map(lambda ends: ends.target(shared), math.prod(y.shape[1:]))
    else:
        dx, dy = edges.reduce_and_map(to_x, to_y, y.shape[1:], width)
    return None, dx, cast(dy, y.dtype)


@_edge_rule(_gather_messages_backward)
def _gather_messages(
    edges: EdgeList, x: Array | None, y: Array | None, *, message: str, kind: str
) -> Array:
    def compute(ends: Ends) -> Array:
        return _MESSAGES[message](*_operands(ends, x, y))

    partial = edges.reduce(compute, "target", kind, math.prod(feature_shape(x, y)))
    return edges.across_shards(partial, kind)


def aggregate(
    edges: EdgeList, x: Array | None, y: Array | None, *, message: str, reduce: str, dtype: DType
) -> Array:
    """Reduce the messages `x[source] (message) y` at their targets; 0 where none arrives."""
    shape = (edges.num_targets, *feature_shape(x, y))
    if edges.is_void or 0 in shape:
        return jnp.zeros(shape, dtype)
    wide = accumulation_dtype(dtype)
    x = None if x is None else cast(x, wide)
    # A half-precision y is widened chunk by chunk, which spares a copy of it.
    y = y if y is None or accumulation_dtype(y.dtype) == wide else cast(y, wide)
    kind = "sum" if reduce == "mean" else reduce
    result = _gather_messages(edges, x, y, message=message, kind=kind)
    if reduce != "sum":
        degree = per_row(edges.in_degree(), result.ndim)
        is_mean = reduce == "mean"
        result = (
            truncated_or_exact_mean(result, degree) if is_mean else jnp.where(degree > 0, result, 0)
        )
    return cast(result, dtype)


def _pair_messages_backward(
    g: Array, _: Array, edges: EdgeList, x: Array, y: Array, *, message: str, dtype: DType
) -> tuple[None, Array, Array]:
    def gradient(rule: Callable[..., Array], operand: Array, side: str) -> Array:
        def per_edge(ends: Ends) -> Array:
            rows = rule(message, ends.edge(g), ends.source(x), ends.target(y))
            return sum_features(rows, operand.shape[1:])

        return edges.reduce(per_edge, side, "sum", math.prod(g.shape[1:]))

    return None, gradient(_x_gradient, x, "source"), gradient(_y_gradient, y, "target")


@_edge_rule(_pair_messages_backward)
def _pair_messages(edges: EdgeList, x: Array, y: Array, *, message: str, dtype: DType) -> Array:
    def compute(ends: Ends) -> Array:
        return _MESSAGES[message](ends.source(x), ends.target(y))

    return cast(edges.map(compute, math.prod(feature_shape(x, y))), dtype)


def pair_messages(edges: EdgeList, x: Array, y: Array, *, message: str, dtype: DType) -> Array:
    """`x[source] (message) y[target]` for each edge."""
    shape = (edges.sources.shape[0], *feature_shape(x, y))
    if edges.is_void or 0 in shape:
        return jnp.zeros(shape, dtype)
    x, y = (cast(a, accumulation_dtype(dtype)) for a in (x, y))
    return _pair_messages(edges, x, y, message=message, dtype=dtype)


def _over_targets(
    edges: EdgeList, per_edge: Callable[[Ends], Array], kind: str, width: int
) -> Array:
    return edges.across_shards(edges.reduce(per_edge, "target", kind, width), kind)


def _softmax_backward(g: Array, weights: Array, edges: EdgeList, _: Array) -> tuple[None, Array]:
    width = math.prod(g.shape[1:])
    expected = _over_targets(edges, lambda e: e.edge(weights) * e.edge(g), "sum", width)
    return None, edges.map(lambda e: e.edge(weights) * (e.edge(g) - e.target(expected)), width)


@_edge_rule(_softmax_backward)
def _softmax(edges: EdgeList, logits: Array) -> Array:
    width = math.prod(logits.shape[1:])
    peak = _over_targets(edges, lambda ends: ends.edge(logits), "max", width)
    weights = edges.map(lambda ends: exp_below(ends.edge(logits), ends.target(peak)), width)
    total = _over_targets(edges, lambda ends: ends.edge(weights), "sum", width)
    total = jnp.where(total == 0, 1, total)
    return edges.map(lambda ends: exact_divide(ends.edge(weights), ends.target(total)), width)


def softmax(edges: EdgeList, logits: Array, *, dtype: DType) -> Array:
    """The softmax over each target's edges; zeros where all its logits are -inf."""
    if edges.is_void or 0 in logits.shape:
        return jnp.zeros(logits.shape, dtype)
    return cast(_softmax(edges, widen(cast(logits, dtype))), dtype)
