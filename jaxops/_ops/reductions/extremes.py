"""Maxima and minima."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array
from jaxops._core.asserts import assert_real
from jaxops._core.axes import Axes, as_axes, check_not_empty
from jaxops._core.dtypes import cast, extreme_identity, is_inexact, widen
from jaxops._core.errors import op
from jaxops._core.internals.producers import is_pairwise
from jaxops._core.rules import gradient_rule
from jaxops._numerics.extremes import pairwise_extreme, reduce_by
from jaxops._numerics.sums import total
from jaxops._ops.reductions.body import masked, reduce_over
from jaxops._ops.reductions.steps import extremes


@op
def max(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The largest element over axes; NaN propagates. Ties share the gradient.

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
    """The smallest element over axes; NaN propagates. Ties share the gradient.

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


def _extreme(
    kind: str, x: ArrayLike, axis: IntsLike | None, keepdim: bool, where: ArrayLike | None
) -> Array:
    x = as_array(x, "x")
    assert_real(x, "x")
    if 0 in x.shape:
        check_not_empty(x.shape, as_axes(axis, x.ndim), "x", f"a {kind}imum")
    return reduce_over(
        _masked_extreme, x, axis, keepdim, where, allows_fma=True, streams_if=is_pairwise, kind=kind
    )


def _masked_extreme(
    x: Array, mask: Array | None, *, axes: Axes, kind: str, is_pairwise: bool = False
) -> Array:
    if not is_inexact(x.dtype) or 0 in x.shape:
        return reduce_by(kind, masked(x, mask, extreme_identity(x.dtype, kind)), axes)
    found = _extreme_with_ties(widen(x), mask, axes=axes, kind=kind, is_pairwise=is_pairwise)
    return cast(found[0], x.dtype)


def _backward(cotangents: Any, results: Any, *_: Any, **__: Any) -> tuple[Array, None]:
    _value, ties, is_extreme = results
    return jnp.where(is_extreme, cotangents[0] / lax.stop_gradient(jnp.maximum(ties, 1)), 0), None


@gradient_rule(_backward)
def _extreme_with_ties(
    x: Array, mask: Array | None, *, axes: Axes, kind: str, is_pairwise: bool
) -> tuple[Array, ...]:
    """The extreme, how many elements attain it, and a mask of those elements.

    The gradient needs the saved mask, because XLA may round a recomputed element differently.
    """
    x = masked(x, mask, extreme_identity(x.dtype, kind))
    best, ties, is_extreme = extremes(x, axes=axes, kind=kind)
    if mask is None:
        return (pairwise_extreme(kind, x, axes) if is_pairwise else best), ties, is_extreme
    return best, total(cast(is_extreme & mask, x.dtype), axes, keepdims=True), is_extreme & mask
