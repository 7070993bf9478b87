"""Sums, products and extremes over axes. Half types are summed in float32."""

from jax import Array
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_flag
from jaxops._core.asserts import assert_bool, assert_real
from jaxops._core.axes import Axes, as_axes, check_not_empty
from jaxops._core.broadcasting import check_expands
from jaxops._core.dtypes import as_target_dtype
from jaxops._core.errors import op
from jaxops._kernels import reductions


def reduction_arguments(
    x: ArrayLike, axis: IntsLike | None, keepdim: bool, where: ArrayLike | None
) -> tuple[Array, Array | None, Axes, bool]:
    """The arguments that all reductions take, checked."""
    x = as_array(x, "x")
    mask = None if where is None else as_array(where, "where")
    if mask is not None:
        assert_bool(mask, "where")
        check_expands(mask.shape, x.shape, "where")
    return x, mask, as_axes(axis, x.ndim), as_flag(keepdim, "keepdim")


def _extreme(
    kind: str, x: ArrayLike, axis: IntsLike | None, keepdim: bool, where: ArrayLike | None
) -> Array:
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    assert_real(x, "x")
    check_not_empty(x.shape, axes, "x", f"a {kind}imum")
    return reductions.extreme(x, mask, axes=axes, keepdim=keepdim, kind=kind)


@op
def sum(
    x: ArrayLike,
    axis: IntsLike | None = None,
    dtype: DTypeLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The sum over axes; 0 over nothing. Half types are summed in float32.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.
        As in JAX, bools and narrow integers give the default integer.

    Examples:
        >>> jaxops.sum([[1, 2], [3, 4]], axis=0).tolist()
        [4, 6]
        >>> float(jaxops.sum([1.0, jnp.nan], where=[True, False]))
        1.0
    """
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    target = None if dtype is None else as_target_dtype(dtype, x)
    return reductions.total(x, mask, axes=axes, keepdim=keepdim, dtype=target)


@op
def prod(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The product over axes; 1 over nothing. The gradient is right at zero factors.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.

    Examples:
        >>> jax.grad(jaxops.prod)(jnp.array([2.0, 0.0, 3.0])).tolist()
        [0.0, 6.0, 0.0]
    """
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    target = x.dtype if dtype is None else as_target_dtype(dtype, x)
    return reductions.product(x, mask, axes=axes, keepdim=keepdim, dtype=target)


@op
def max(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The largest element over axes; NaN wins. Unlike in Paddle, ties share the gradient.

    An empty axis raises ValueError. Where the mask hides everything, the result is the dtype's
    lowest value, with zero gradient.

    Args:
        x: A real or boolean array.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`.

    Examples:
        >>> jaxops.max([[1, 5], [3, 4]], axis=1).tolist()
        [5, 4]
    """
    return _extreme("max", x, axis, keepdim, where)


@op
def amax(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The largest element over axes: the same as `max`.

    An empty axis raises ValueError. Where the mask hides everything, the result is the dtype's
    lowest value, with zero gradient.

    Args:
        x: A real or boolean array.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`.

    Examples:
        >>> jax.grad(jaxops.amax)(jnp.array([3.0, 3.0])).tolist()
        [0.5, 0.5]
    """
    return _extreme("max", x, axis, keepdim, where)


@op
def min(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The smallest element over axes; NaN wins. Unlike in Paddle, ties share the gradient.

    An empty axis raises ValueError. Where the mask hides everything, the result is the dtype's
    highest value, with zero gradient.

    Args:
        x: A real or boolean array.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`.

    Examples:
        >>> jaxops.min([[1, 5], [3, 4]], axis=1).tolist()
        [1, 3]
    """
    return _extreme("min", x, axis, keepdim, where)


@op
def amin(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The smallest element over axes: the same as `min`.

    An empty axis raises ValueError. Where the mask hides everything, the result is the dtype's
    highest value, with zero gradient.

    Args:
        x: A real or boolean array.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`.

    Examples:
        >>> jax.grad(jaxops.amin)(jnp.array([3.0, 3.0])).tolist()
        [0.5, 0.5]
    """
    return _extreme("min", x, axis, keepdim, where)


@op
def logsumexp(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """`log(sum(exp(x)))` without overflow.

    Over nothing, or over nothing but -inf, it is -inf with zero gradient.

    Args:
        x: A real array.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in the dtype of `x`, or a float for integers.

    Examples:
        >>> round(float(jaxops.logsumexp([1000.0, 1000.0])), 2)
        1000.69
    """
    x, mask, axes, keepdim = reduction_arguments(x, axis, keepdim, where)
    assert_real(x, "x")
    return reductions.log_sum_exp(x, mask, axes=axes, keepdim=keepdim)
