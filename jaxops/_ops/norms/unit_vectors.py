"""`normalize` and `cosine_similarity`, which scale vectors to unit norm."""

from __future__ import annotations

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_number
from jaxops._core.asserts import assert_real
from jaxops._core.axes import Axes, as_axes, as_axis
from jaxops._core.broadcasting import common_shape, with_rank
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.recomputing import saving_only
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.division import quotient
from jaxops._numerics.extremes import reduce_by
from jaxops._numerics.norms import range_scale
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import force_rounding, keeping_nan
from jaxops._ops.norms.orders import as_order
from jaxops._ops.norms.p_norm import norm_over
from jaxops._ops.products.dots import vector_dot


@op
def normalize(
    x: ArrayLike, p: float = 2, axis: IntLike = 1, epsilon: float = 1e-12, name: str | None = None
) -> Array:
    """`x / max(norm, epsilon)` along an axis, at any magnitude.

    An all-zero vector stays zero and gets zero gradient, in float16 too. An empty `x` stays empty.

    Args:
        x: An array of any dtype.
        p: Static. Any order, as in `linalg.vector_norm`.
        axis: Static.
        epsilon: Static. The smallest divisor.

    Returns:
        An inexact array with the shape of `x`.

    Examples:
        >>> jaxops.nn.functional.normalize([[0.0, 2e30], [0.0, 0.0]]).tolist()
        [[0.0, 1.0], [0.0, 0.0]]
    """
    x = as_array(x, "x")
    axes, floor = as_axes(axis, x.ndim), as_number(epsilon, "epsilon", minimum=0)
    p = as_order(p, x.shape, axes, "x")
    return _normalize(x, p=p, axes=axes, floor=floor, dtype=inexact_dtype(x.dtype))


@compiled
def _normalize(x: Array, *, p: float, axes: Axes, floor: float, dtype: DType) -> Array:
    """Vectors scaled to norm 1."""
    return cast(_unit_vectors(widen_to_float(force_rounding(x)), p, axes, floor), dtype)


@op
def cosine_similarity(
    x1: ArrayLike, x2: ArrayLike, axis: IntLike = 1, eps: float = 1e-8, name: str | None = None
) -> Array:
    """The cosine of the angle between vectors along an axis, at any magnitude.

    An all-zero or empty vector gives 0, with zero gradient.

    Args:
        x1: A real array.
        x2: A real array that broadcasts with `x1`.
        axis: Static. An axis of the broadcast shape.
        eps: Static. A lower bound on each norm. Paddle clamps their product instead.

    Returns:
        An array of the broadcast shape without `axis`.

    Examples:
        >>> jaxops.nn.functional.cosine_similarity([[2e30, 0.0]], [[1.0, 0.0], [0.0, 1.0]]).tolist()
        [1.0, 0.0]
    """
    x1, x2 = as_array(x1, "x1"), as_array(x2, "x2")
    for label, x in (("x1", x1), ("x2", x2)):
        assert_real(x, label, "an angle needs real coordinates")
    shape = common_shape({"x1": x1.shape, "x2": x2.shape})
    axes = as_axes(as_axis(axis, len(shape)), len(shape))
    floor, dtype = as_number(eps, "eps", minimum=0), inexact_dtype(common_dtype(x1, x2))
    return _cosine(x1, x2, axes=axes, floor=floor, shape=shape, dtype=dtype)


@compiled
@saving_only()
def _cosine(x: Array, y: Array, *, axes: Axes, floor: float, shape: Shape, dtype: DType) -> Array:
    """The dot product of unit vectors."""
    x, y = (with_rank(widen_to_float(force_rounding(a), dtype), len(shape)) for a in (x, y))
    axis, length = axes[0], shape[axes[0]]

    def unit(a: Array) -> Array:
        if a.shape[axis] == length:
            return _unit_vectors(a, 2.0, axes, floor)
        # A broadcast number stands for a vector whose norm is `root` times as large.
        root = jnp.sqrt(number_like(jax.core.max_dim(length, 1), a))
        return _unit_vectors(a, 2.0, axes, floor / root) / root

    units = [jnp.moveaxis(unit(a), axis, -1) for a in (x, y)]
    if x.shape[axis] != y.shape[axis]:
        units = [total(a, (a.ndim - 1,), keepdims=True) for a in units]
    cosine = vector_dot(*units)
    return cast(
        with_derivative_of(lambda c: c, lambda c: keeping_nan(jnp.clip(c, -1, 1), c), cosine), dtype
    )


def _unit_vectors(x: Array, p: float, axes: Axes, floor: float | Array) -> Array:
    """x / max(norm, floor), with value and gradient 0 for an all-zero vector."""
    if 0 in x.shape:
        return x
    largest = reduce_by("max", jnp.abs(lax.stop_gradient(x)), axes)
    # The unit vector fits the dtype even where the norm does not, so rescale first. The norm for
    # p=0 is a count, which does not scale.
    scale = range_scale(largest) if p else jnp.ones_like(largest)
    x = jnp.where(largest == 0, 0, x * cast(scale, x.dtype))
    norm = norm_over(x, p, axes)
    divisor = jnp.where(largest == 0, 1, jnp.where(norm < floor * scale, floor * scale, norm))
    return quotient(x, cast(divisor, x.dtype))
