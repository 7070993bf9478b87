"""Differences of neighbouring elements."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_int, as_size
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.axes import as_axis
from jaxops._core.dtype_arguments import check_scalars_fit
from jaxops._core.dtypes import DType, cast, common_dtype, is_inexact, widen
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import block_fma

# Higher orders run in a loop, so that the program stays small.
_MAX_UNROLLED = 4


@op
@refusing_overflow
def diff(
    x: ArrayLike,
    n: IntLike = 1,
    axis: IntLike = -1,
    prepend: ArrayLike | None = None,
    append: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """Each element minus the one before it, `n` times over. For bools, whether the two differ.

    Half types are subtracted in float32, and rounded once. Unsigned integers wrap, as in NumPy.

    Args:
        x: An array of any dtype, with at least one axis. It may be empty.
        n: Static. The order; at least 1.
        axis: Static.
        prepend: What to put before `x` first: an array that matches it along the other axes, or,
            unlike in Paddle, a scalar, which stands for one slice.
        append: What to put after it, likewise.

    Returns:
        An array like the joined one, but `n` shorter along `axis`, or else empty.

    Examples:
        >>> jaxops.diff([1, 4, 9, 16], n=2).tolist()
        [2, 2]
        >>> jaxops.diff([1, 4, 9], prepend=0).tolist()
        [1, 3, 5]
    """
    x, n = as_array(x, "x"), as_size(as_int(n, "n"), "n", minimum=1)
    assert_min_rank(x, "x", 1)
    axis = as_axis(axis, x.ndim)
    parts = [*_as_end(prepend, "prepend", x, axis), x, *_as_end(append, "append", x, axis)]
    dtype = common_dtype(*parts)
    check_scalars_fit(dtype, prepend=prepend, append=append)
    return _diff(*parts, n=n, axis=axis, dtype=dtype)


def _as_end(value: ArrayLike | None, name: str, x: Array, axis: int) -> list[Array]:
    """What to join to one end of `x`: no array, or one."""
    if value is None:
        return []
    end = as_array(value, name)
    if end.ndim:
        shape = with_size(x.shape, axis, end.shape[axis] if end.ndim == x.ndim else 1)
        assert_shape(end, name, shape, f"to be joined to x along axis {axis}")
    return [end]


def neighbours(x: Array, axis: int) -> tuple[Array, Array]:
    """All but the last element along an axis, and all but the first."""
    before = (slice(None),) * axis
    return x[(*before, slice(-1))], x[(*before, slice(1, None))]


@compiled
def _diff(*parts: Array, n: int, axis: int, dtype: DType) -> Array:
    one_slice = with_size(next(part.shape for part in parts if part.ndim), axis, 1)
    parts = tuple(block_fma(cast(part, dtype)) for part in parts)
    parts = tuple(map(widen, parts)) if is_inexact(dtype) else parts
    x = jnp.concatenate([a if a.ndim else replicate(a, shape=one_slice) for a in parts], axis)
    length = jax.core.max_dim(x.shape[axis] - n, 0)
    if length == 0:
        return jnp.zeros(with_size(x.shape, axis, 0), dtype)
    subtract = jnp.not_equal if dtype == bool else jnp.subtract
    if n > _MAX_UNROLLED:
        # What wraps around spoils only the last n elements.
        x = lax.fori_loop(0, n, lambda _, x: subtract(jnp.roll(x, -1, axis), x), x)
        return cast(lax.slice_in_dim(x, 0, length, axis=axis), dtype)
    for _ in range(n):
        earlier, later = neighbours(x, axis)
        x = subtract(later, earlier)
    return cast(x, dtype)
