"""Grids and Cartesian products of vectors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_arrays, as_option
from jaxops._core.asserts import assert_rank
from jaxops._core.dtypes import DType, cast, common_dtype, widen
from jaxops._core.errors import op
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape, check_result_size, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import sum_by_product


@op
def meshgrid(*args: Any, indexing: str = "ij", name: str | None = None) -> list[Array]:
    """Coordinate grids from coordinate vectors. An empty vector makes every grid empty.

    Args:
        *args: k vectors, or one list of them. A scalar counts as a vector of one element.
        indexing: Static. "ij" gives vector i axis i; "xy" exchanges the first two axes.

    Returns:
        A list of k arrays of shape (n1, ..., nk), each in its own vector's dtype.

    Examples:
        >>> rows, columns = jaxops.meshgrid([1, 2], [3, 4, 5])
        >>> rows.tolist(), columns.tolist()
        ([[1, 1, 1], [2, 2, 2]], [[3, 4, 5], [3, 4, 5]])
    """
    is_one_list = len(args) == 1 and isinstance(args[0], (list, tuple))
    if is_one_list and not (args[0] and all(isinstance(a, (int, float, complex)) for a in args[0])):
        args = tuple(args[0])
    vectors = as_arrays(args, "args")
    for i, vector in enumerate(vectors):
        assert_rank(vector, f"args[{i}]", 0, 1)
    axes = list(range(len(vectors)))
    if as_option(indexing, "indexing", ("ij", "xy")) == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(vectors[axis].size for axis in axes)
    check_result_size(shape)
    return _grids(*vectors, axes=tuple(axes), shape=shape)


def _along(x: Array, axis: int, rank: int) -> Array:
    return x.reshape(with_size((1,) * rank, axis, x.size))


@compiled
def _grids(*vectors: Array, axes: tuple[int, ...], shape: Shape) -> list[Array]:
    """Each vector laid along its axis and copied along the others."""
    return [
        replicate(_along(vector, axis, len(shape)), shape=shape)
        for vector, axis in zip(vectors, axes, strict=True)
    ]


@op
def cartesian_prod(x: Sequence[ArrayLike], name: str | None = None) -> Array:
    """All ways to take one element from each vector, in the order of `itertools.product`.

    Nothing is static. If any vector is empty, so is the result. At most 2**31 - 1 rows are made.

    Args:
        x: A list of k 1-D arrays. Unlike in Paddle, mixed dtypes are promoted.

    Returns:
        An array of shape (n1 * ... * nk, k), or (n1,) for a single vector.

    Examples:
        >>> jaxops.cartesian_prod([[1, 2], [3, 4], [5]]).tolist()
        [[1, 3, 5], [1, 4, 5], [2, 3, 5], [2, 4, 5]]
        >>> jaxops.cartesian_prod([[1, 2, 3]]).tolist()
        [1, 2, 3]
        >>> jaxops.cartesian_prod([jnp.ones(2), jnp.ones(0)]).shape
        (0, 2)
    """
    vectors = as_arrays(x, "x")
    for i, vector in enumerate(vectors):
        assert_rank(vector, f"x[{i}]", 1)
    if len(vectors) == 1:
        return vectors[0]
    check_result_size((math.prod(vector.size for vector in vectors), len(vectors)))
    dtype = common_dtype(*vectors)
    if any(vector.size == 0 for vector in vectors):
        return jnp.zeros((0, len(vectors)), dtype)
    return _product_in(*vectors, dtype=dtype)


@compiled
def _product_in(*vectors: Array, dtype: DType) -> Array:
    return _product_rows(*(cast(vector, dtype) for vector in vectors))


def _product_rows_backward(g: Array, _: Array, *vectors: Array) -> list[Array]:
    # Peel off one factor at a time: only the first step reads the whole cotangent.
    rest, gradients = widen(g), []
    for column, vector in enumerate(vectors):
        own = rest.reshape(vector.size, -1, len(vectors))[..., column].sum(1)
        gradients.append(cast(own, vector.dtype))
        rest = sum_by_product(rest.reshape(vector.size, -1), 0)
    return gradients


@gradient_rule(_product_rows_backward)
def _product_rows(*vectors: Array) -> Array:
    count = len(vectors)
    shape = (*(vector.size for vector in vectors), count)
    columns = [jnp.broadcast_to(_along(v, i, count + 1), shape) for i, v in enumerate(vectors)]
    rows = lax.select_n(lax.broadcasted_iota(jnp.int32, shape, count), *columns)
    return rows.reshape(-1, count)
