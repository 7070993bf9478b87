"""The maxima or minima of a program's results, and a bitmask of the elements that attain them.

A message that other code recomputes may round differently, and then no longer equal the extreme. So
one loop goes over the edges twice, and the gradient reads the bitmask of its second pass.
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
from jaxops._ops.geometric.custom.chunks import Chunk, Schedule
from jaxops._ops.geometric.custom.programs import Program
from jaxops._ops.geometric.edges import Edges
from jaxops._ops.geometric.xla.edge_loop import DROP_OUT_OF_RANGE


def _words(features: Shape) -> Size:
    return (math.prod(features) + 31) // 32


def result_types(edges: Edges, program: Program) -> Any:
    """The types of the extremes and of the bitmasks, which hold 32 features in a word."""
    shapes = [(edges.count("edge"), _words(result.features)) for result in program.results]
    return (
        [result.type_for(edges) for result in program.results],
        [jax.ShapeDtypeStruct(shape, np.uint32) for shape in shapes],
    )


def _pack_bits(flags: Array) -> Array:
    count, width, words = flags.shape[0], math.prod(flags.shape[1:]), _words(flags.shape[1:])
    bits = flags.reshape(count, width).astype(jnp.uint32)
    bits = lax.pad(bits, np.uint32(0), [(0, 0, 0), (0, 32 * words - width, 0)])
    bits = bits.reshape(count, words, 32)
    return (bits << lax.broadcasted_iota(jnp.uint32, bits.shape, 2)).sum(2, jnp.uint32)


def unpack_bits(bitmasks: Array, features: Shape) -> Array:
    """Unpack (edges, words) bitmasks into booleans of shape (edges, *features)."""
    count, words = bitmasks.shape
    bits = bitmasks[..., None] >> lax.broadcasted_iota(jnp.uint32, (1, 1, 32), 2) & 1
    bits = lax.slice_in_dim(bits.reshape(count, words * 32), 0, math.prod(features), axis=1)
    return bits.reshape(count, *features) == 1


def find_extremes(
    schedule: Schedule, arrays: Sequence[Array], *, program: Program, kind: str
) -> Any:
    """The step `steps.program_extremes`."""
    extremes, mask_types = result_types(schedule.edges, program)

    def keys_of(*rows: Array) -> list[Array]:
        # -0 must tie with 0.
        return [ordered_bits(jnp.where(x == 0, 0, x), kind) for x in program.compute(*rows)]

    def visit(carry: Any, chunk: Chunk) -> Any:
        keys = materialised(keys_of, *chunk.inputs(program, arrays))
        pairs = zip(carry[0], keys, strict=True)
        bests = [
            getattr(b.at[chunk.owners("target")], kind)(k, **DROP_OUT_OF_RANGE) for b, k in pairs
        ]
        return bests, [
            bitmask.at[chunk.owners("edge")].set(
                _pack_bits(key == chunk.read("target", best)), **DROP_OUT_OF_RANGE
            )
            for bitmask, key, best in zip(carry[1], keys, bests, strict=True)
        ]

    start = (
        [ordered_bits(jnp.full(t.shape, extreme_identity(t.dtype, kind)), kind) for t in extremes],
        [jnp.zeros(t.shape, t.dtype) for t in mask_types],
    )
    bests, found = schedule.fold(visit, start, passes=2)
    pairs = zip(bests, extremes, strict=True)
    return [from_ordered_bits(best, t.dtype) for best, t in pairs], found
