"""Running maxima and minima, with their indices."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntLike, as_real_array
from jaxops._core.axes import as_axis
from jaxops._core.dtypes import DType, cast
from jaxops._core.errors import op
from jaxops._core.sharding import vary_like
from jaxops._core.staging import compiled
from jaxops._ops.scans.cumulative import inclusive_scan
from jaxops._ops.search.order import as_index_dtype, sort_keys
from jaxops._steps.along_axis import read


@op
def cummax(
    x: ArrayLike,
    axis: IntLike | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> tuple[Array, Array]:
    """The running maximum along an axis, and the index at which it was last attained.

    From a NaN on, the maximum is NaN and the index is that of the latest NaN. The element at the
    index alone gets gradient.

    Args:
        x: A real or boolean array, possibly empty.
        axis: Static. None flattens `x` first.
        dtype: Static. The dtype of the indices: "int32", or "int64" for JAX's default integer.

    Returns:
        Values and indices, both of the shape of `x`, or vectors.

    Examples:
        >>> [a.tolist() for a in jaxops.cummax([1, 3, 2, 3])]
        [[1, 3, 3, 3], [0, 1, 1, 3]]
    """
    return _checked("max", x, axis, dtype)


@op
def cummin(
    x: ArrayLike,
    axis: IntLike | None = None,
    dtype: DTypeLike = "int64",
    name: str | None = None,
) -> tuple[Array, Array]:
    """The running minimum along an axis, and the index at which it was last attained.

    The arguments, and the rules for NaN and the gradient, are those of `cummax`.

    Returns:
        Values and indices, both of the shape of `x`, or vectors.

    Examples:
        >>> [a.tolist() for a in jaxops.cummin([2, 3, 1, 1])]
        [[2, 2, 1, 1], [0, 0, 2, 3]]
    """
    return _checked("min", x, axis, dtype)


def _checked(
    kind: str, x: ArrayLike, axis: IntLike | None, dtype: DTypeLike
) -> tuple[Array, Array]:
    x = as_real_array(x, "x")
    along = None if axis is None else as_axis(axis, x.ndim)
    return _running_extreme(x, kind=kind, axis=along, dtype=as_index_dtype(dtype))


@compiled
def _running_extreme(x: Array, *, kind: str, axis: int | None, dtype: DType) -> tuple[Array, Array]:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    if 0 in x.shape or not x.ndim:
        return x, jnp.zeros(x.shape, dtype)
    keys = sort_keys(x, nan=kind)
    places = vary_like(lax.broadcasted_iota(jnp.int32, x.shape, axis), x)
    index = inclusive_scan(_last_largest, (keys if kind == "max" else ~keys, places), axis)[1]
    return read(x, index, axis=axis), cast(index, dtype)


def _last_largest(earlier: tuple[Array, Array], later: tuple[Array, Array]) -> tuple[Array, Array]:
    """Of two pairs of a key and its index, the one with the larger key, or else the later."""
    index = jnp.where(later[0] >= earlier[0], later[1], earlier[1])
    return jnp.maximum(earlier[0], later[0]), index
