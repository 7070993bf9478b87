"""LU factors and what they solve. Batched, real or complex; half types are computed in float32."""

import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_option
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import common_dtype, inexact_dtype
from jaxops._core.errors import error, op
from jaxops._core.indices import as_index
from jaxops._core.sizes import Shape, with_size
from jaxops._kernels.linalg import entry


def _as_matrices(value: ArrayLike, name: str) -> Array:
    x = as_array(value, name)
    assert_min_rank(x, name, 2)
    return x


def _as_square(value: ArrayLike, name: str) -> Array:
    x = _as_matrices(value, name)
    if x.shape[-1] != x.shape[-2]:
        raise error(ValueError, f"{name} must be square in its last two axes, got shape {x.shape}.")
    return x


@op
def lu(
    x: ArrayLike, pivot: bool = True, get_infos: bool = False, name: str | None = None
) -> tuple[Array, ...]:
    """The LU factorisation, with LAPACK's choice of pivots.

    An empty `x` gives empty factors, int32 pivots and zero infos. A singular matrix is factored
    like any other, with a finite gradient; `infos` tells which they are.

    Args:
        x: Matrices, of shape (..., M, N).
        pivot: Static. False exchanges no rows, and unlike in Paddle works on every backend. A
            zero pivot above a non-zero entry then gives non-finite factors.
        get_infos: Static. Whether to return `infos` too.

    Returns:
        The packed factors (..., M, N), with L below the diagonal and U on and above it; int32
        pivots (..., min(M, N)), which say that row i was exchanged with row `pivots[i]`,
        counting from 1; and on request int32 `infos` (...), the place of the first zero pivot
        counting from 1, or 0.

    Examples:
        >>> packed, pivots, infos = jaxops.linalg.lu([[1.0, 2.0], [2.0, 4.0]], get_infos=True)
        >>> packed.tolist(), pivots.tolist(), int(infos)
        ([[2.0, 4.0], [0.5, 0.0]], [2, 2], 2)
    """
    x = _as_matrices(x, "x")
    count = 3 if as_flag(get_infos, "get_infos") else 2
    return entry.lu(x, pivot=as_flag(pivot, "pivot"), dtype=inexact_dtype(x.dtype))[:count]


@op
def lu_unpack(
    x: ArrayLike,
    y: ArrayLike,
    unpack_ludata: bool = True,
    unpack_pivots: bool = True,
    name: str | None = None,
) -> tuple[Array, Array, Array]:
    """Unpack the result of `lu` into P, L and U, whose product is the factored matrix.

    Empty factors give empty L and U. A traced pivot out of range makes its P NaN.

    Args:
        x: Packed factors, of shape (..., M, N).
        y: Pivots from 1 to M, of shape (..., K), where K is min(M, N).
        unpack_ludata: Static. If false, L and U have shape (0,).
        unpack_pivots: Static. If false, P has shape (0,).

    Returns:
        P (..., M, M), L (..., M, K) and U (..., K, N).

    Examples:
        >>> p, lower, upper = jaxops.linalg.lu_unpack(*jaxops.linalg.lu([[1.0, 2.0], [2.0, 6.0]]))
        >>> (p @ lower @ upper).tolist()
        [[1.0, 2.0], [2.0, 6.0]]
    """
    x, pivots = _as_matrices(x, "x"), None
    if as_flag(unpack_pivots, "unpack_pivots"):
        pivots = as_index(y, "y", x.shape[-2], "pivots")
        expected = (*x.shape[:-2], jax.core.min_dim(*x.shape[-2:]))
        assert_shape(pivots, "y", expected, f"to hold the pivots of x of shape {x.shape}")
    permutation, lower, upper = entry.lu_unpack(x, pivots, dtype=inexact_dtype(x.dtype))
    if not as_flag(unpack_ludata, "unpack_ludata"):
        lower = upper = jnp.zeros(0, lower.dtype)
    return permutation, lower, upper


@op
def lu_solve(
    b: ArrayLike, lu: ArrayLike, pivots: ArrayLike, trans: str = "N", name: str | None = None
) -> Array:
    """Solve linear systems from the result of `lu`. Empty systems give an empty result.

    A singular item, or one with a traced pivot out of range, gives non-finite values.

    Args:
        b: Right-hand sides, of shape (..., N, K).
        lu: Packed factors of A, of shape (..., N, N).
        pivots: Integers from 1 to N, of shape (..., N). All batch axes broadcast.
        trans: Static. "N" solves A x = b, "T" uses the transpose of A, and "C" its adjoint.

    Returns:
        An array of shape (..., N, K).

    Examples:
        >>> factors = jaxops.linalg.lu([[2.0, 0.0], [2.0, 4.0]])
        >>> jaxops.linalg.lu_solve([[2.0], [10.0]], *factors).tolist()
        [[1.0], [2.0]]
    """
    b, lu = _as_matrices(b, "b"), _as_square(lu, "lu")
    size = lu.shape[-1]
    pivots = as_index(pivots, "pivots", size, "pivots")
    assert_shape(pivots, "pivots", (*pivots.shape[:-1], size), f"to fit lu of shape {lu.shape}")
    assert_shape(b, "b", (*b.shape[:-2], size, b.shape[-1]), f"to fit lu of shape {lu.shape}")
    batches = {"b": b.shape[:-2], "lu": lu.shape[:-2], "pivots": pivots.shape[:-1]}
    batch = common_shape({f"the batch of {key}": shape for key, shape in batches.items()})
    trans, dtype = as_option(trans, "trans", ("N", "T", "C")), inexact_dtype(common_dtype(b, lu))
    return entry.lu_solve(b, lu, pivots, trans=trans, batch=batch, dtype=dtype)


@functools.lru_cache(maxsize=1024)
def _read_right_hand_side(x_shape: Shape, y_shape: Shape, left: bool) -> tuple[bool, Shape]:
    """Whether y holds vectors, and the result's batch shape."""
    vectors = len(y_shape) <= 1 or (left and y_shape == x_shape[:-1])
    axis = max(len(y_shape) - (2 if left and not vectors else 1), 0)
    expected = with_size(y_shape, axis, x_shape[-1])
    if y_shape != expected:
        raise error(
            ValueError, f"y must have shape {expected} to fit x of shape {x_shape}, got {y_shape}."
        )
    y_batch = y_shape[: -1 if vectors else -2]
    return vectors, common_shape({"the batch of x": x_shape[:-2], "the batch of y": y_batch})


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
    x, y, left = _as_square(x, "x"), as_array(y, "y"), as_flag(left, "left")
    vectors, batch = _read_right_hand_side(x.shape, y.shape, left)
    dtype = inexact_dtype(common_dtype(x, y))
    return entry.solve(x, y, left=left, vectors=vectors, batch=batch, dtype=dtype)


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
    x = _as_square(x, "x")
    return entry.inv(x, dtype=inexact_dtype(x.dtype))


@op
def det(x: ArrayLike, name: str | None = None) -> Array:
    """The determinants, by pivoted elimination; 1 for a 0 x 0 matrix. Nothing is static.

    The gradient is the cofactor matrix, and the Hessian is right too, singular or not. Above
    3 x 3 there is no third derivative.

    Args:
        x: Matrices, of shape (..., N, N).

    Returns:
        An array of shape (...).

    Examples:
        >>> jax.grad(jaxops.linalg.det)(jnp.array([[1.0, 2.0], [2.0, 4.0]])).tolist()
        [[4.0, -2.0], [-2.0, 1.0]]
    """
    x = _as_square(x, "x")
    return entry.det(x, dtype=inexact_dtype(x.dtype))


@op
def slogdet(x: ArrayLike, name: str | None = None) -> Array:
    """The sign of each determinant and the log of its magnitude. Nothing is static.

    A singular matrix gives 0 and -inf, with zero gradient. A 0 x 0 matrix gives 1 and 0.

    Args:
        x: Matrices, of shape (..., N, N).

    Returns:
        One array of shape (2, ...): the signs, which are phases for complex `x`, then the logs.

    Examples:
        >>> jaxops.linalg.slogdet([[0.0, 1.0], [1.0, 0.0]]).tolist()
        [-1.0, 0.0]
    """
    x = _as_square(x, "x")
    return entry.slogdet(x, dtype=inexact_dtype(x.dtype))
