"""What each graph step computes per edge in XLA, however the edges are split into chunks."""

import functools
import math
import operator
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.dtypes import accumulation_dtype
from jaxops._core.sizes import Shape
from jaxops._numerics.extremes import equals_extreme
from jaxops._numerics.ranges import mean_in_range
from jaxops._numerics.workarounds import exact_divide, sum_by_product
from jaxops._ops.geometric.edges import (
    Form,
    Message,
    TableSpec,
    broadcast_to_spec,
    features_of,
    kept_features,
)
from jaxops._ops.geometric.xla.edge_loop import EdgeLoop, RowReader

_OPS: dict[str, Callable[..., Array]] = {
    "copy": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": exact_divide,
}


def spmm_sddmm(loop: EdgeLoop, form: Form, *, at: tuple[TableSpec, ...]) -> list[Array]:
    """The step `trilinear.spmm_sddmm`."""

    def partial(spec: TableSpec) -> Array:
        rest, kept = form.without(spec.role), kept_features(form, spec)

        def per_edge(reader: RowReader) -> Array:
            return _sum_features(_term(rest, spec, reader), kept)

        if spec.role != "edge":
            return loop.reduce(per_edge, spec.role, "sum")
        return loop.map(per_edge, shrinks=math.prod(kept) != math.prod(features_of(rest)))

    return [broadcast_to_spec(spec, partial(spec)) for spec in at]


def combine(loop: EdgeLoop, message: Message, *, at: tuple[TableSpec], kind: str) -> list[Array]:
    """The step `combining.combine`."""
    (spec,), per_edge = at, functools.partial(_message, message)
    result = loop.map(per_edge) if spec.role == "edge" else loop.reduce(per_edge, spec.role, kind)
    if message.counts is not None:

        def scaled_total(scale: float) -> Array:
            return loop.reduce(lambda reader: per_edge(reader) * scale, spec.role, kind)

        result = mean_in_range(result, message.counts.rows, scaled_total)
    return [broadcast_to_spec(spec, result)]


def _message(message: Message, reader: RowReader) -> Array:
    return _OPS[message.op](*map(reader.read, message.operands))


def _term(form: Form, spec: TableSpec, reader: RowReader) -> Array:
    ones = jnp.ones((reader.size, *[1] * len(spec.features)), accumulation_dtype(spec.dtype))
    first, *others = [reader.read(factor) for factor in form.factors] or [ones]
    if form.divisor is not None:
        first = first / reader.read(form.divisor)
    term = functools.reduce(operator.mul, others, first)
    if form.mask is None:
        return term
    message, best = form.mask
    return jnp.where(equals_extreme(_message(message, reader), reader.read(best)), term, 0)


def _sum_features(rows: Array, features: Shape) -> Array:
    axes = [i for i in range(1, rows.ndim) if rows.shape[i] != features[i - 1]]
    if axes and all(size == 1 for size in features[axes[0] - 1 :]):
        summed = sum_by_product(rows.reshape(-1, math.prod(rows.shape[axes[0] :])), 1)
    else:
        summed = rows.sum(axes)
    return summed.reshape(rows.shape[0], *features)
