"""Linear systems and inverses."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array, as_flag
from jaxops._core.asserts import assert_axis_size, assert_min_rank
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._ops.linalg.operands import as_square, flat_matrices, solve_batches
from jaxops._ops.linalg.steps.factorisation import factor
from jaxops._ops.linalg.steps.substitution import solve_with


@op
def solve(x: ArrayLike, y: ArrayLike, left: bool = True, name: str | None = None) -> Array:
    """Solve `x @ out = y` by pivoted elimination. Empty systems give an empty result.

    Unlike in Paddle, a singular item gives non-finite values rather than an error, and leaves
    the other items alone; `lu(x, get_infos=True)` tells which it is.

    Args:
        x: Matrices, of shape (..., N, N).
        y: Right-hand sides, of shape (..., N, K); the batch axes broadcast. It is read as
            vectors if it is 1-D, or if `left` is true and its shape is `x.shape[:-1]`.
        left: Static. False solves `out @ x = y`, for `y` of shape (..., K, N).

    Returns:
        An array shaped like `y`, with the broadcast batch axes.

    Examples:
        >>> jaxops.linalg.solve([[2.0, 0.0], [2.0, 4.0]], [2.0, 10.0]).tolist()
        [1.0, 2.0]
    """
    x, y, left = as_square(x, "x"), as_array(y, "y"), as_flag(left, "left")
    vectors, batch = _read_right_hand_side(x.shape, y.shape, left)
    dtype = inexact_dtype(common_dtype(x, y))
    return _solve(x, y, left=left, vectors=vectors, batch=batch, dtype=dtype)


@functools.lru_cache(maxsize=1024)
def _read_right_hand_side(x_shape: Shape, y_shape: Shape, left: bool) -> tuple[bool, Shape]:
    """Whether y holds vectors, and the result's batch shape."""
    vectors = len(y_shape) <= 1 or (left and y_shape == x_shape[:-1])
    y, axis = jax.ShapeDtypeStruct(y_shape, bool), -2 if left and not vectors else -1
    assert_min_rank(y, "y", 1)
    assert_axis_size(y, "y", axis, x_shape[-1], f"to fit x of shape {x_shape}")
    y_batch = y_shape[: -1 if vectors else -2]
    return vectors, common_shape({"the batch of x": x_shape[:-2], "the batch of y": y_batch})


@compiled
def _solve(a: Array, b: Array, *, left: bool, vectors: bool, batch: Shape, dtype: DType) -> Array:
    """Solve A x = b, or x A = b."""
    if vectors:
        return _solve_matrices(a, b[..., None], not left, batch, dtype)[..., 0]
    return (
        _solve_matrices(a, b, False, batch, dtype)
        if left
        else _solve_matrices(a, b.mT, True, batch, dtype).mT
    )


@op
def inv(x: ArrayLike, name: str | None = None) -> Array:
    """The inverses, by pivoted elimination. Nothing is static; an empty `x` stays empty.

    Unlike in Paddle, a singular item gives non-finite values rather than an error.

    Args:
        x: Matrices, of shape (..., N, N).

    Returns:
        An array of the same shape.

    Examples:
        >>> jaxops.linalg.inv([[2.0, 2.0], [2.0, 4.0]]).tolist()
        [[1.0, -0.5], [-0.5, 0.5]]
    """
    x = as_square(x, "x")
    return _inv(x, dtype=inexact_dtype(x.dtype))


@compiled
def _inv(a: Array, *, dtype: DType) -> Array:
    return _solve_matrices(a, jnp.eye(a.shape[-1], dtype=dtype), False, a.shape[:-2], dtype)


def _solve_matrices(a: Array, b: Array, transpose: bool, batch: Shape, dtype: DType) -> Array:
    if 0 in (*batch, *b.shape[-2:]):
        return jnp.zeros((*batch, *b.shape[-2:]), dtype)
    flat = flat_matrices(a, dtype)
    x = solve_batches(
        functools.partial(solve_with, transpose=transpose),
        (flat, *factor(lax.stop_gradient(flat), pivot=True)),
        a.shape[:-2],
        widen_to_float(b, dtype),
        batch,
    )
    return cast(x, dtype)


@op
def inverse(x: ArrayLike, name: str | None = None) -> Array:
    """`linalg.inv` under another name.

    Examples:
        >>> jaxops.inverse([[4.0]]).tolist()
        [[0.25]]
    """
    return inv(x)
