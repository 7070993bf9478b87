"""Logical reductions: `all`, `any` and `count_nonzero`."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, IntsLike
from jaxops._core.axes import Axes
from jaxops._core.dtypes import default_int
from jaxops._core.errors import op
from jaxops._ops.reductions.body import masked, reduce_over


def _all_or_any(x: Array, mask: Array | None, *, axes: Axes, every: bool) -> Array:
    flags = masked(x != np.zeros((), x.dtype), mask, every)
    return (jnp.all if every else jnp.any)(flags, axes, keepdims=True)


@op
def all(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether every element along the axes is true or not 0; true over no elements.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides does not count.

    Returns:
        Booleans, in the shape of `x` without the reduced axes.

    Examples:
        >>> jaxops.all([[1, 0], [2, 3]], axis=1).tolist()
        [False, True]
    """
    return reduce_over(_all_or_any, x, axis, keepdim, where, every=True)


@op
def any(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether some element along the axes is true or not 0; false over no elements.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides does not count.

    Returns:
        Booleans, in the shape of `x` without the reduced axes.

    Examples:
        >>> jaxops.any([[0, 0], [0, 3]], axis=1).tolist()
        [False, True]
    """
    return reduce_over(_all_or_any, x, axis, keepdim, where, every=False)


@op
def count_nonzero(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """How many elements along the axes are true or not 0; 0 over no elements. NaN counts.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        where: A boolean mask that broadcasts to `x`. What it hides does not count.

    Returns:
        JAX's default integers, in the shape of `x` without the reduced axes.

    Examples:
        >>> jaxops.count_nonzero([[0.0, -0.0], [jnp.nan, 3.0]], axis=1).tolist()
        [0, 2]
    """
    return reduce_over(_count_nonzero, x, axis, keepdim, where)


def _count_nonzero(x: Array, mask: Array | None, *, axes: Axes) -> Array:
    flags = masked(x != np.zeros((), x.dtype), mask, False)
    return flags.sum(axes, default_int(), keepdims=True)
