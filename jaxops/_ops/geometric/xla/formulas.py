"""What each graph step computes for one edge, written once for any walk."""

import functools
import operator
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.sizes import Shape
from jaxops._numerics.extremes import attains, exp_below
from jaxops._numerics.ranges import mean_in_range
from jaxops._numerics.workarounds import exact_divide, extreme_across
from jaxops._ops.geometric.edges import Form, Message, Slot, Table, features_of
from jaxops._ops.geometric.xla.features import sum_features
from jaxops._ops.geometric.xla.walk import Ends, PerEdge, Walk

_OPS: dict[str, Callable[..., Array]] = {
    "copy": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": exact_divide,
}


def partials(walk: Walk, form: Form, *, at: tuple[Slot, ...]) -> list[Array]:
    """The step `trilinear.partials`."""
    terms = {slot: functools.partial(_term, form.without(slot.role), slot) for slot in at}
    # Each result is summed over the features that it lacks now, and spread over new ones later.
    kept = {slot: _kept_features(form.without(slot.role), slot) for slot in at}

    def summed(slot: Slot) -> PerEdge:
        return lambda ends: sum_features(terms[slot](ends), kept[slot])

    nodes, by_edge = ([s for s in at if (s.role == "edge") == wanted] for wanted in (False, True))
    results = {}
    if nodes and by_edge:
        node, edge = nodes.pop(), by_edge.pop()
        pair = walk.reduce_and_map(summed(node), node.role, terms[edge], kept[edge])
        results[node], results[edge] = pair
    results.update({slot: walk.reduce(summed(slot), slot.role, "sum") for slot in nodes})
    results.update({slot: walk.map(summed(slot)) for slot in by_edge})
    return [_filling(slot, results[slot]) for slot in at]


def combine(walk: Walk, message: Message, *, at: tuple[Slot], kind: str) -> list[Array]:
    """The step `combining.combine`."""
    (slot,), per_edge = at, functools.partial(_message, message)
    result = walk.map(per_edge) if slot.role == "edge" else walk.reduce(per_edge, slot.role, kind)
    if message.counts is not None:

        def scaled_total(scale: float) -> Array:
            return walk.plainly().reduce(lambda ends: per_edge(ends) * scale, slot.role, kind)

        result = mean_in_range(result, message.counts.rows, scaled_total)
    return [_filling(slot, result)]


def softmax(walk: Walk, logits: Table, *, at: tuple[Slot]) -> list[Array]:
    """The step `attention.softmax`."""
    edges = walk.edges
    peak = walk.reduce(lambda ends: ends.read(logits), "target", "max")
    peaks = Table(
        "target", extreme_across(peak, "max", edges.shard_axes) if edges.shard_axes else peak
    )
    weights = Table("edge", walk.map(lambda ends: exp_below(ends.read(logits), ends.read(peaks))))
    total = edges.sum_shards(walk.reduce(lambda ends: ends.read(weights), "target", "sum"))
    totals = Table("target", jnp.where(total == 0, 1, total))
    return [walk.map(lambda ends: exact_divide(ends.read(weights), ends.read(totals)))]


def _message(message: Message, ends: Ends) -> Array:
    return _OPS[message.op](*map(ends.read, message.operands))


def _term(form: Form, slot: Slot, ends: Ends) -> Array:
    ones = jnp.ones((ends.size, *[1] * len(slot.features)), accumulation_dtype(slot.dtype))
    first, *others = [ends.read(factor) for factor in form.factors] or [ones]
    if form.divisor is not None:
        first = first / ends.read(form.divisor)
    term = functools.reduce(operator.mul, others, first)
    if form.winners is None:
        return term
    message, best = form.winners
    return jnp.where(attains(_message(message, ends), ends.read(best)), term, 0)


def _kept_features(form: Form, slot: Slot) -> Shape:
    own = padded(features_of(form), len(slot.features))
    return tuple(
        1 if wanted == 1 else size for wanted, size in zip(slot.features, own, strict=True)
    )


def _filling(slot: Slot, result: Array) -> Array:
    return jnp.broadcast_to(cast(result, slot.dtype), (result.shape[0], *slot.features))
