"""Matrix products."""

from __future__ import annotations

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_number
from jaxops._core.asserts import assert_axis_size, assert_min_rank, assert_rank
from jaxops._core.broadcasting import check_expands, common_shape
from jaxops._core.dtypes import DType, accumulation_dtype, cast, common_dtype, float_dtype, widen
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._numerics.sums import matmul_precision, product
from jaxops._steps.small_products import are_small, small_products

# For no more small matrices than this, XLA's own product is quick enough.
_FEW_MATRICES = 256


def _operands(ranks: tuple[int, int] | None = None, **given: ArrayLike) -> dict[str, Array]:
    arrays = {name: as_array(value, name) for name, value in given.items()}
    for position, (name, x) in enumerate(arrays.items()):
        if ranks:
            assert_rank(x, name, ranks[position])
        assert_min_rank(x, name, 1)
    return arrays


def _product(operands: dict[str, Array], transposes: tuple[bool, bool] = (False, False)) -> Array:
    (left, x), (right, y) = operands.items()
    transposes = transposes[0] and x.ndim > 1, transposes[1] and y.ndim > 1
    inner = x.shape[-2 if transposes[0] else -1]
    assert_axis_size(
        y,
        right,
        -1 if transposes[1] or y.ndim == 1 else -2,
        inner,
        f"to fit {left} of shape {x.shape}",
    )
    common_shape({f"the batch of {left}": x.shape[:-2], f"the batch of {right}": y.shape[:-2]})
    return _multiply(x, y, transposes=transposes, dtype=common_dtype(x, y))


@compiled
def _multiply(x: Array, y: Array, *, transposes: tuple[bool, bool], dtype: DType) -> Array:
    def oriented(*arrays: Array) -> list[Array]:
        return [a.mT if flag else a for a, flag in zip(arrays, transposes, strict=True)]

    def multiply(*arrays: Array) -> Array:
        with jax.numpy_rank_promotion("allow"):
            return jnp.matmul(*oriented(*arrays))

    terms = x.shape[-2 if transposes[0] else -1]
    if min(x.ndim, y.ndim) > 1 and terms == 1:  # An outer product.
        a, b = (widen(cast(each, dtype)) for each in oriented(x, y))
        return cast(broadcast_product(a, b), dtype)
    rows = 1 if x.ndim == 1 else x.shape[-1 if transposes[0] else -2]
    columns = 1 if y.ndim == 1 else y.shape[-2 if transposes[1] else -1]
    batch = x.shape[:-2]
    is_many = batch == y.shape[:-2] and surely_less(_FEW_MATRICES, math.prod(batch))
    if is_many and jnp.issubdtype(dtype, jnp.floating) and are_small(rows, terms, columns):
        a, b = (lax.collapse(widen(cast(each, dtype)), 0, -2) for each in oriented(x, y))
        found = small_products(a, b, precision=matmul_precision())
        return cast(found, dtype).reshape(*batch, rows, columns)
    return product(multiply, cast(x, dtype), cast(y, dtype), terms=terms, results=rows * columns)


@op
@refusing_overflow
def matmul(
    x: ArrayLike,
    y: ArrayLike,
    transpose_x: bool = False,
    transpose_y: bool = False,
    name: str | None = None,
) -> Array:
    """The matrix product, by NumPy's rules. An empty inner axis gives zeros.

    Args:
        x: Matrices of shape (..., M, K), or a vector of K.
        y: Matrices of shape (..., K, N), or a vector of K. The batch axes broadcast.
        transpose_x: Static. Whether to exchange the last two axes of `x` first. A vector stays as
            it is.
        transpose_y: Static. Likewise for `y`.

    Returns:
        An array of shape (..., M, N), without the axis that a vector lacks, in the promoted dtype.

    Examples:
        >>> jaxops.matmul([[1, 2]], [[3, 4]], transpose_y=True).tolist()
        [[11]]
    """
    transposes = as_flag(transpose_x, "transpose_x"), as_flag(transpose_y, "transpose_y")
    return _product(_operands(x=x, y=y), transposes)


@op
@refusing_overflow
def mm(input: ArrayLike, mat2: ArrayLike, name: str | None = None) -> Array:
    """`matmul(input, mat2)`. Unlike in PyTorch, it takes batches and vectors too.

    Examples:
        >>> jaxops.mm([[1, 2]], [[3], [4]]).tolist()
        [[11]]
    """
    return _product(_operands(input=input, mat2=mat2))


@op
@refusing_overflow
def bmm(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """The products of two batches of matrices, which do not broadcast. Any size may be 0.

    Args:
        x: An array of shape (B, M, K).
        y: An array of shape (B, K, N).

    Returns:
        An array of shape (B, M, N).

    Examples:
        >>> jaxops.bmm([[[1, 2]]], [[[3], [4]]]).tolist()
        [[[11]]]
    """
    arrays = _operands((3, 3), x=x, y=y)
    assert_axis_size(
        arrays["y"], "y", 0, arrays["x"].shape[0], f"to fit x of shape {arrays['x'].shape}"
    )
    return _product(arrays)


@op
@refusing_overflow
def mv(x: ArrayLike, vec: ArrayLike, name: str | None = None) -> Array:
    """The product of a matrix and a vector. Any size may be 0.

    Args:
        x: An array of shape (M, K).
        vec: An array of shape (K,).

    Returns:
        A vector of M.

    Examples:
        >>> jaxops.mv([[1, 2], [3, 4]], [1, 1]).tolist()
        [3, 7]
    """
    return _product(_operands((2, 1), x=x, vec=vec))


@op
@refusing_overflow
def addmm(
    input: ArrayLike,
    x: ArrayLike,
    y: ArrayLike,
    beta: float = 1.0,
    alpha: float = 1.0,
    name: str | None = None,
) -> Array:
    """`beta * input + alpha * (x @ y)`. Any size may be 0.

    Args:
        input: An array that broadcasts to (M, N). If `beta` is 0, its values are not read.
        x: An array of shape (M, K).
        y: An array of shape (K, N).
        beta: Static. The factor on `input`.
        alpha: Static. The factor on the product.

    Returns:
        A float array of shape (M, N).

    Examples:
        >>> jaxops.addmm([[1.0]], [[1.0, 2.0]], [[3.0], [4.0]], beta=2).tolist()
        [[13.0]]
    """
    base, (x, y) = as_array(input, "input"), _operands((2, 2), x=x, y=y).values()
    assert_axis_size(y, "y", 0, x.shape[1], f"to fit x of shape {x.shape}")
    check_expands(base.shape, (x.shape[0], y.shape[1]), "input")
    beta, alpha = as_number(beta, "beta"), as_number(alpha, "alpha")
    return _add_product(
        base, x, y, beta=beta, alpha=alpha, dtype=float_dtype(common_dtype(base, x, y))
    )


@compiled
def _add_product(
    base: Array, x: Array, y: Array, *, beta: float, alpha: float, dtype: DType
) -> Array:
    wide = accumulation_dtype(dtype)
    multiply = functools.partial(jnp.matmul, preferred_element_type=wide)
    terms, results = x.shape[1], x.shape[0] * y.shape[1]
    total = alpha * product(multiply, cast(x, dtype), cast(y, dtype), terms=terms, results=results)
    return cast(
        total + beta * replicate(cast(base, wide), shape=total.shape) if beta else total, dtype
    )
