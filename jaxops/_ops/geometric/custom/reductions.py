"""The reductions of `send_recv`, as programs that build no edges-by-features array."""

import dataclasses
from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast, is_inexact, real_dtype, widen
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.division import quotient
from jaxops._numerics.integer_means import integer_mean
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.geometric.custom.extremes import unpack_bits
from jaxops._ops.geometric.custom.programs import ArraySpec, Program
from jaxops._ops.geometric.custom.steps import program_extremes, run_program
from jaxops._ops.geometric.edges import Edges, Table, per_row
from jaxops._ops.geometric.messages import in_degree
from jaxops._ops.geometric.sharding import best_of_shards


def reduce_in_chunks(
    edges: Edges, arrays: Sequence[Array], *, message: Program, reduce_op: str | None
) -> list[Array]:
    """The results of `send_recv`, for a program that gives each edge's messages."""
    if reduce_op is None:
        return run_program(edges, list(arrays), program=message)
    if reduce_op == "sum":
        found = edges.sum_shards(run_program(edges, list(arrays), program=_at_targets(message)))
    elif reduce_op == "mean":
        found = _means(edges, arrays, message)
    else:
        found = _extremes(edges, arrays, message, reduce_op)
    return [cast(x, spec.dtype) for x, spec in zip(found, message.results, strict=True)]


def _at_targets(
    message: Program,
    tables: Sequence[Table] = (),
    weigh: Callable[[Array, Array], Array] | None = None,
) -> Program:
    """A program that adds up the widened messages at the targets.

    With `weigh`, result i is `weigh(message i, the rows of tables[i])`.
    """
    count = len(message.inputs)

    def compute(is_real: Array, *rows: Array) -> list[Array]:
        messages = [widen(force_rounding(x)) for x in message.compute(is_real, *rows[:count])]
        return messages if weigh is None else list(map(weigh, messages, rows[count:]))

    inputs = (*message.inputs, *(ArraySpec.of(table.role, table.rows) for table in tables))
    results = (
        ArraySpec("target", spec.features, accumulation_dtype(spec.dtype))
        for spec in message.results
    )
    return Program(compute, inputs, tuple(results), message.chunk_length)


def _means(edges: Edges, arrays: Sequence[Array], message: Program) -> list[Array]:
    degrees = jnp.maximum(in_degree(edges), 1)
    floats = [i for i, spec in enumerate(message.results) if is_inexact(spec.dtype)]
    found = iter(
        _float_means(edges, arrays, _select_results(message, floats), degrees) if floats else ()
    )
    return [
        next(found)
        if i in floats
        else _integer_mean(edges, arrays, _select_results(message, [i]), degrees)
        for i in range(len(message.results))
    ]


def _select_results(message: Program, indices: Sequence[int]) -> Program:
    def compute(*rows: Array) -> list[Array]:
        results = message.compute(*rows)
        return [results[i] for i in indices]

    specs = tuple(message.results[i] for i in indices)
    return dataclasses.replace(message, compute=compute, results=specs)


def _float_means(
    edges: Edges, arrays: Sequence[Array], message: Program, degrees: Array
) -> list[Array]:
    """The messages are first scaled by a power of two, so that no sum overflows."""

    def scale_for(spec: ArraySpec) -> Array:
        counts = cast(degrees, real_dtype(accumulation_dtype(spec.dtype)))
        return times_power_of_two(jnp.ones_like(counts), -exponent_of(counts))

    def like(total: Array, factors: Array) -> Array:
        return jnp.broadcast_to(per_row(cast(factors, total.dtype), total.ndim), total.shape)

    scales = list(map(scale_for, message.results))
    tables = [Table("target", scale) for scale in scales]
    program = _at_targets(message, tables, lambda x, scale: x * like(x, scale))
    totals = edges.sum_shards(run_program(edges, [*arrays, *scales], program=program))
    return [
        quotient(total, like(total, cast(degrees, scale.dtype) * scale))
        for total, scale in zip(totals, scales, strict=True)
    ]


def _integer_mean(edges: Edges, arrays: Sequence[Array], message: Program, degrees: Array) -> Array:
    summed = _at_targets(message)
    (spec,) = summed.results

    def total(digit: Callable[[Array], Array]) -> Array:
        program = dataclasses.replace(summed, compute=lambda *x: [digit(*summed.compute(*x))])
        return edges.sum_shards(run_program(edges, list(arrays), program=program)[0])

    counts = per_row(degrees, 1 + len(spec.features))
    return integer_mean(total, counts, edges.degree_bound, spec.dtype)


def _extremes(edges: Edges, arrays: Sequence[Array], message: Program, kind: str) -> list[Array]:
    """A max or min, which takes its derivative from the mean of the messages that attain it.

    The value of that mean is unused, so XLA drops it.
    """
    constants = lax.stop_gradient(list(arrays))
    bests, bitmasks = program_extremes(edges, constants, program=_at_targets(message), kind=kind)
    tables = [Table("edge", bitmask) for bitmask in bitmasks]
    masked = _at_targets(
        message, tables, lambda x, bitmasks: jnp.where(unpack_bits(bitmasks, x.shape[1:]), x, 0)
    )

    def count(_: Array, *bitmasks: Array) -> list[Array]:
        pairs = zip(bitmasks, masked.results, strict=True)
        return [cast(unpack_bits(bitmask, spec.features), spec.dtype) for bitmask, spec in pairs]

    counting = dataclasses.replace(masked, compute=count, inputs=masked.inputs[len(arrays) :])
    receives = in_degree(edges) > 0

    def finish(best: Array, total: Array, ties: Array) -> Array:
        if is_inexact(best.dtype):
            mean = total / jnp.maximum(ties, 1)
            best = with_derivative_of(lambda _, mean: mean, lambda best, _: best, best, mean)
        if edges.shard_axes:
            best = best_of_shards(best, ties, kind=kind, axes=edges.shard_axes)
        return jnp.where(per_row(receives, best.ndim), best, 0)

    totals = run_program(edges, [*arrays, *bitmasks], program=masked)
    return list(map(finish, bests, totals, run_program(edges, bitmasks, program=counting)))
