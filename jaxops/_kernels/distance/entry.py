"""The compiled cdist and pdist."""

import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType, cast, widen_to_float
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import call_on_any_mesh, map_shards, mesh_axes, spec_of
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._core.staging import jit_with_options, kernel
from jaxops._kernels.distance.tiles import distance_matrix
from jaxops._kernels.replication import expand


def _between(x: Array, y: Array, p: float, mode: str, upper: bool = False) -> Array:
    shape = (*x.shape[:-1], y.shape[-2])
    if 0 in x.shape or 0 in y.shape:
        return jnp.zeros(shape, x.dtype)
    x, y = (a.reshape(math.prod(a.shape[:-2]), *a.shape[-2:]) for a in (x, y))
    return distance_matrix(x, y, p=p, mode=mode, upper=upper).reshape(shape)


@jit_with_options
def cdist(x: Array, y: Array, *, p: float, mode: str, batch: Shape, dtype: DType) -> Array:
    """All distances. On an Explicit mesh each device computes the block of its own rows."""
    x, y = (expand(widen_to_float(a, dtype), shape=(*batch, *a.shape[-2:])) for a in (x, y))

    def compute(x: Array, y: Array) -> Array:
        return cast(_between(x, y, p, mode), dtype)

    rows = spec_of(x)[:-1]
    taken = {axis for entry in rows for axis in mesh_axes(entry)}
    columns = None if taken.intersection(mesh_axes(spec_of(y)[-2])) else spec_of(y)[-2]
    if not (taken or columns) or 0 in x.shape or 0 in y.shape:
        return call_on_any_mesh(compute, x, y)
    return map_shards(compute, (x, y), (rows, (*rows[:-1], columns)), (*rows, columns))


def _pairs_before(count: Array) -> Array:
    """count * (count - 1) / 2. Unsigned, since the product may need all 32 bits."""
    count = count.astype(jnp.uint32)
    return (count * (count - 1) // 2).astype(jnp.int32)


def _int32(size: Size) -> Array:
    return jnp.asarray(size).astype(jnp.int32)


def _upper_triangle_backward(g: Array, _: Array, square: Array) -> tuple[Array]:
    n = _int32(square.shape[0])
    row, column = (lax.iota(jnp.int32, square.shape[0]).reshape(s) for s in ((-1, 1), (1, -1)))
    if not is_static(g.size):
        g = jnp.pad(g, (0, 1))  # A gather needs an operand that is surely not empty.
    place = _pairs_before(n) - _pairs_before(n - row) + column - row - 1
    return (jnp.where(column > row, g.at[place].get(mode="clip", wrap_negative_indices=False), 0),)


@gradient_rule(_upper_triangle_backward)
def _upper_triangle(square: Array) -> Array:
    """The elements above the diagonal, row by row. Both directions are gathers."""
    n = square.shape[0]
    count = jax.core.max_dim(n * (n - 1) // 2, 0)  # JAX cannot tell that a symbolic one is >= 0.
    from_end = _int32(count) - 1 - lax.iota(jnp.int32, count)
    # A row's length is a triangular root, which float32 gets to within one.
    guess = jnp.sqrt(2 * from_end.astype(jnp.float32)).astype(jnp.int32)
    length = jnp.where(_pairs_before(guess + 1) <= from_end, guess + 1, guess)
    last = _int32(n) - 1
    row, column = last - length, last - (from_end - _pairs_before(length))
    return square.at[row, column].get(mode="promise_in_bounds", wrap_negative_indices=False)


@kernel
def pdist(x: Array, *, p: float, dtype: DType) -> Array:
    """The distances between rows i < j."""
    if x.shape[0] in (0, 1):
        return jnp.zeros(0, dtype)
    x = widen_to_float(x)
    return cast(_upper_triangle(_between(x, x, p, "accurate", upper=True)), dtype)
