"""Argument checks for matrices, and flattening of batch axes into the one that the steps take."""

import math
from collections.abc import Callable

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_real_array
from jaxops._core.asserts import assert_min_rank
from jaxops._core.broadcasting import padded
from jaxops._core.dtypes import DType, cast, widen_to_float
from jaxops._core.errors import error
from jaxops._core.sizes import Shape, with_size
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import block_fma, force_rounding
from jaxops._ops.linalg.matrices import from_triangle


def as_matrices(value: ArrayLike, name: str) -> Array:
    """An array of at least two axes."""
    x = as_array(value, name)
    assert_min_rank(x, name, 2)
    return x


def as_square(value: ArrayLike, name: str) -> Array:
    """An array whose last two axes are equal."""
    x = as_matrices(value, name)
    if x.shape[-1] != x.shape[-2]:
        raise error(ValueError, f"{name} must be square in its last two axes, got shape {x.shape}.")
    return x


def as_tolerance(value: ArrayLike, name: str) -> Array:
    """A real number, or an array of them with one for each matrix."""
    tolerance = as_real_array(value, name)
    return tolerance.reshape(()) if tolerance.shape == (1,) else tolerance


def flat_batch(x: Array, core_rank: int = 2) -> Array:
    """`x` with one batch axis before its last `core_rank` axes."""
    return x.reshape(math.prod(x.shape[:-core_rank]), *x.shape[-core_rank:])


def flat_matrices(x: Array, dtype: DType | None = None) -> Array:
    """`x` as the steps take it: with one batch axis, in the working float type for `dtype`."""
    return flat_batch(widen_to_float(force_rounding(x), dtype))


def flat_hermitian(x: Array, *, upper: bool = False) -> Array:
    """`flat_matrices` of the Hermitian matrices that one triangle of `x` describes."""
    return from_triangle(flat_batch(widen_to_float(block_fma(x))), upper=upper)


def unflattened(x: Array, batch: Shape, dtype: DType) -> Array:
    """A step's result with the batch axes of the operand, and rounded to `dtype`."""
    return cast(x, dtype).reshape((*batch, *x.shape[1:]))


def solve_batches(
    solve: Callable[..., Array],
    factors: tuple[Array, ...],
    factor_batch: Shape,
    b: Array,
    batch: Shape,
) -> Array:
    """Solve for `b`, given `factors` flattened from `factor_batch`. Both broadcast to `batch`."""
    b = replicate(b, shape=(*batch, *b.shape[-2:]))
    # Along the axes where the factors repeat, the items of `b` become further columns.
    sizes = padded(factor_batch, len(batch))
    shared = [axis for axis, size in enumerate(batch) if sizes[axis] != size]
    before_columns = range(b.ndim - 1 - len(shared), b.ndim - 1)
    moved = jnp.moveaxis(b, shared, before_columns)
    x = solve(*factors, moved.reshape(math.prod(factor_batch), b.shape[-2], -1))
    shape = with_size(moved.shape, b.ndim - 2 - len(shared), x.shape[1])
    return jnp.moveaxis(x.reshape(shape), before_columns, shared)
