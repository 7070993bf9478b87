"""Means and spreads over axes. Half types are summed and counted in float32."""

from jax import Array
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_flag, as_number
from jaxops._core.dtypes import as_inexact_dtype, inexact_dtype
from jaxops._core.errors import error, op
from jaxops._kernels import reductions
from jaxops._ops.reductions import reduction_arguments


@op
def mean(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The mean over axes; NaN over nothing. Half types are summed in float32.

    Args:
        x: An array of any dtype. Unlike in Paddle, integers and bools give a float.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static and inexact. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.

    Examples:
        >>> jaxops.mean([[1, 2], [3, 5]], axis=1).tolist()
        [1.5, 4.0]
        >>> float(jaxops.mean(jnp.zeros(0)))
        nan
    """
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    target = as_inexact_dtype(dtype, x)
    return reductions.mean(x, mask, axes=axes, keepdim=keepdim, dtype=target, skip_nan=False)


@op
def nanmean(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The mean of the elements that are not NaN; NaN if there are none.

    Args:
        x: An array of any dtype. Its NaNs get zero gradient.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`, or a float for integers.

    Examples:
        >>> float(jaxops.nanmean([1.0, jnp.nan, 2.0]))
        1.5
    """
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    dtype = inexact_dtype(x.dtype)
    return reductions.mean(x, mask, axes=axes, keepdim=keepdim, dtype=dtype, skip_nan=True)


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
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    correction = as_number(correction, "correction")
    if unbiased is not None:
        if correction != 1:
            raise error(
                ValueError,
                f"pass either unbiased or correction, got {unbiased} and {correction:g}.",
            )
        correction = float(as_flag(unbiased, "unbiased"))
    return reductions.variance(
        x, mask, axes=axes, keepdim=keepdim, correction=correction, root=False
    )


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
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    correction = float(as_flag(unbiased, "unbiased"))
    return reductions.variance(
        x, mask, axes=axes, keepdim=keepdim, correction=correction, root=True
    )
