"""The maxima or minima of a program's results, and a bit for each element that attains one.

A message that is computed again, by other code, may round otherwise and then win nothing. So one
loop goes over the edges twice, and the gradient reads what its second pass marked.
"""

import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import extreme_identity
from jaxops._core.sizes import Shape, Size
from jaxops._numerics.workarounds import from_ordered_bits, materialised, ordered_bits
from jaxops._ops.geometric.custom.chunks import Chunk, Route
from jaxops._ops.geometric.custom.programs import Program
from jaxops._ops.geometric.custom.rows import DROPPING
from jaxops._ops.geometric.edges import Edges


def _words(features: Shape) -> Size:
    return (math.prod(features) + 31) // 32


def types_of(edges: Edges, program: Program) -> Any:
    """Those of the extremes, and of the marks."""
    shapes = [(edges.count("edge"), _words(result.features)) for result in program.results]
    return (
        [result.type_for(edges) for result in program.results],
        [jax.ShapeDtypeStruct(shape, np.uint32) for shape in shapes],
    )


def _packed(flags: Array) -> Array:
    count, width, words = flags.shape[0], math.prod(flags.shape[1:]), _words(flags.shape[1:])
    bits = flags.reshape(count, width).astype(jnp.uint32)
    bits = lax.pad(bits, np.uint32(0), [(0, 0, 0), (0, 32 * words - width, 0)])
    bits = bits.reshape(count, words, 32)
    return (bits << lax.broadcasted_iota(jnp.uint32, bits.shape, 2)).sum(2, jnp.uint32)


def unpacked(marks: Array, features: Shape) -> Array:
    """The flags of some edges' marks."""
    count, words = marks.shape
    bits = marks[..., None] >> lax.broadcasted_iota(jnp.uint32, (1, 1, 32), 2) & 1
    bits = lax.slice_in_dim(bits.reshape(count, words * 32), 0, math.prod(features), axis=1)
    return bits.reshape(count, *features) == 1


def find(route: Route, arrays: Sequence[Array], *, program: Program, kind: str) -> Any:
    """The step `steps.program_extremes`."""
    extremes, flags = types_of(route.edges, program)

    def keys_of(*rows: Array) -> list[Array]:
        # -0 must tie with 0.
        return [ordered_bits(jnp.where(x == 0, 0, x), kind) for x in program.compute(*rows)]

    def visit(carry: Any, chunk: Chunk) -> Any:
        keys = materialised(keys_of, *chunk.inputs(program, arrays))
        pairs = zip(carry[0], keys, strict=True)
        bests = [getattr(b.at[chunk.owners("target")], kind)(k, **DROPPING) for b, k in pairs]
        return bests, [
            marked.at[chunk.owners("edge")].set(
                _packed(key == chunk.read("target", best)), **DROPPING
            )
            for marked, key, best in zip(carry[1], keys, bests, strict=True)
        ]

    start = (
        [ordered_bits(jnp.full(t.shape, extreme_identity(t.dtype, kind)), kind) for t in extremes],
        [jnp.zeros(t.shape, t.dtype) for t in flags],
    )
    bests, found = route.fold(visit, start, passes=2)
    return [
        from_ordered_bits(best, t.dtype) for best, t in zip(bests, extremes, strict=True)
    ], found
