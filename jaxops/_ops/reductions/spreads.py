"""Variances and standard deviations."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_flag, as_number
from jaxops._core.axes import Axes
from jaxops._core.dtypes import cast, inexact_dtype, is_complex, real_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.rules import gradient_rule
from jaxops._numerics.norms import squared_magnitude
from jaxops._numerics.replication import replicate
from jaxops._ops.reductions.body import count_of, masked, reduce_over


@op
def var(
    x: ArrayLike,
    axis: IntsLike | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    correction: float = 1,
    where: ArrayLike | None = None,
) -> Array:
    """The variance: squared deviations, summed and divided by `count - correction`.

    Over nothing it is NaN. With `count <= correction` it is NaN or inf, with zero gradient.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        unbiased: Static. True means a correction of 1, and False 0.
        correction: Static. It must stay 1 if `unbiased` is given.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, as a real float.

    Examples:
        >>> float(jaxops.var([1.0, 3.0])), float(jaxops.var([1.0, 3.0], unbiased=False))
        (2.0, 1.0)
    """
    correction = as_number(correction, "correction")
    if unbiased is not None:
        if correction != 1:
            raise error(
                ValueError,
                f"pass either unbiased or correction, got {unbiased} and {correction:g}.",
            )
        correction = float(as_flag(unbiased, "unbiased"))
    return reduce_over(_variance, x, axis, keepdim, where, correction=correction, root=False)


@op
def std(
    x: ArrayLike,
    axis: IntsLike | None = None,
    unbiased: bool = True,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The standard deviation; NaN over nothing. Equal values give 0, with zero gradient.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        unbiased: Static. Whether to divide by `count - 1` rather than `count`.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, as a real float.

    Examples:
        >>> jax.grad(jaxops.std)(jnp.full(3, 2.0)).tolist()
        [0.0, 0.0, 0.0]
    """
    correction = float(as_flag(unbiased, "unbiased"))
    return reduce_over(_variance, x, axis, keepdim, where, correction=correction, root=True)


def _variance(x: Array, mask: Array | None, *, axes: Axes, correction: float, root: bool) -> Array:
    """The variance, or with `root` the standard deviation."""
    values = widen_to_float(x)
    squares = _squared_deviations(values, mask, axes=axes)
    count = count_of(values.real, mask, axes)
    defined = (count > correction) & (count > 0)
    result = squares / jnp.where(defined, count - correction, 1)
    if root:
        result = jnp.where(result == 0, 0, jnp.sqrt(jnp.where(result == 0, 1, result)))
    result = jnp.where(defined, result, lax.stop_gradient(squares) * jnp.inf)
    return cast(result, real_dtype(inexact_dtype(x.dtype)))


def _some_element(x: Array, mask: Array | None, axes: Axes) -> Array:
    """For each result, a value that equals its elements if they are all equal."""
    if mask is None and 0 not in x.shape:
        return x[tuple(slice(0, 1) if i in axes else slice(None) for i in range(x.ndim))]
    if is_complex(x.dtype):
        return lax.complex(_some_element(x.real, mask, axes), _some_element(x.imag, mask, axes))
    largest = masked(x, mask, -jnp.inf).max(axes, keepdims=True, initial=-jnp.inf)
    return jnp.where(largest == -jnp.inf, 0, largest)


def _deviations(x: Array, centre: Array, mask: Array | None) -> Array:
    return masked(masked(x, mask, 0) - replicate(centre, shape=x.shape), mask, 0)


def _centre(x: Array, mask: Array | None, axes: Axes) -> Array:
    """The mean, taken relative to one element so that equal values give exactly themselves."""
    origin = _some_element(lax.stop_gradient(x), mask, axes)
    count = count_of(x, mask, axes)
    offset = _deviations(x, origin, mask).sum(axes, keepdims=True)
    return origin + offset / jnp.where(count == 0, 1, count)


def _squared_deviations_backward(
    g: Array, _: Array, x: Array, mask: Array | None, *, axes: Axes
) -> tuple[Array, None]:
    # The deviations sum to zero, so the path through the mean adds nothing.
    return jnp.conj(_deviations(x, _centre(x, mask, axes), mask)) * cast(2 * g, x.dtype), None


@gradient_rule(_squared_deviations_backward)
def _squared_deviations(x: Array, mask: Array | None, *, axes: Axes) -> Array:
    deviations = _deviations(x, _centre(x, mask, axes), mask)
    return squared_magnitude(deviations).sum(axes, keepdims=True)
