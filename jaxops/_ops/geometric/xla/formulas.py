"""What each graph step computes for one edge, whatever the length of the walk's chunks."""

import functools
import math
import operator
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import accumulation_dtype
from jaxops._core.sizes import Shape
from jaxops._numerics.extremes import attains
from jaxops._numerics.ranges import mean_in_range
from jaxops._numerics.workarounds import exact_divide, sum_by_product
from jaxops._ops.geometric.edges import Form, Message, Slot, features_of, filling, kept_features
from jaxops._ops.geometric.xla.walk import Ends, Walk

_OPS: dict[str, Callable[..., Array]] = {
    "copy": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": exact_divide,
}


def spmm_sddmm(walk: Walk, form: Form, *, at: tuple[Slot, ...]) -> list[Array]:
    """The step `trilinear.spmm_sddmm`."""

    def partial(slot: Slot) -> Array:
        rest, kept = form.without(slot.role), kept_features(form, slot)

        def per_edge(ends: Ends) -> Array:
            return _sum_features(_term(rest, slot, ends), kept)

        if slot.role != "edge":
            return walk.reduce(per_edge, slot.role, "sum")
        return walk.map(per_edge, shrinks=math.prod(kept) != math.prod(features_of(rest)))

    return [filling(slot, partial(slot)) for slot in at]


def combine(walk: Walk, message: Message, *, at: tuple[Slot], kind: str) -> list[Array]:
    """The step `combining.combine`."""
    (slot,), per_edge = at, functools.partial(_message, message)
    result = walk.map(per_edge) if slot.role == "edge" else walk.reduce(per_edge, slot.role, kind)
    if message.counts is not None:

        def scaled_total(scale: float) -> Array:
            return walk.reduce(lambda ends: per_edge(ends) * scale, slot.role, kind)

        result = mean_in_range(result, message.counts.rows, scaled_total)
    return [filling(slot, result)]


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


def _sum_features(rows: Array, features: Shape) -> Array:
    axes = [i for i in range(1, rows.ndim) if rows.shape[i] != features[i - 1]]
    if axes and all(size == 1 for size in features[axes[0] - 1 :]):
        summed = sum_by_product(rows.reshape(-1, math.prod(rows.shape[axes[0] :])), 1)
    else:
        summed = rows.sum(axes)
    return summed.reshape(rows.shape[0], *features)
