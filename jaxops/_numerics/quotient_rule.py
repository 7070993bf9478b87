"""Division as a primitive whose derivatives, of any order, never square the divisor.

Use it through `workarounds.stable_divide`. A `custom_jvp` would not do, since JAX drops that from
the linear part of a derivative.
"""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.broadcasting import with_rank
from jaxops._core.internals.avals import is_zero, type_like
from jaxops._core.internals.primitives import define_primitive
from jaxops._core.pushforward import transposed
from jaxops._core.sharding import vary_like


def divide(x: Array | float, y: Array) -> Array:
    """`x / y` for operands that broadcast, of which one is inexact."""
    dtype, rank = jnp.result_type(x, y), max(jnp.ndim(x), y.ndim)
    operands = [with_rank(jnp.asarray(a, dtype), rank) for a in (x, y)]
    operands = vary_like(operands, operands)
    lax.div(*operands)  # Dead code, which lets checkify see a zero divisor.
    return _bind(*operands)[0]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any]) -> Any:
    (x, y), (dx, dy) = arrays, tangents
    quotient = divide(x, y)
    if is_zero(dy):
        return [quotient], [divide(dx, y)]
    if is_zero(dx):
        return [quotient], [quotient * -divide(dy, y)]
    return [quotient], [divide(dx - quotient * dy, y)]


def _transpose(cotangents: Sequence[Array], arrays: Sequence[Array], is_linear: Any) -> Any:
    share = divide(cotangents[0], arrays[1])
    return transposed(lambda x, _: [jnp.broadcast_to(x, share.shape)], [share], arrays, is_linear)


def _batch(arrays: Sequence[Array], dims: Sequence[int | None], _: Any) -> list[Array]:
    pairs = zip(arrays, dims, strict=True)
    return [divide(*(x if dim is None else jnp.moveaxis(x, dim, 0) for x, dim in pairs))]


_bind = define_primitive(
    "jaxops_divide",
    result_types=lambda x, y: [type_like(x, lax.broadcast_shapes(x.shape, y.shape), x.dtype)],
    compute=lambda x, y: [lax.div(x, y)],
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
