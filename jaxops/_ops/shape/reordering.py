"""Ops that reorder the elements along axes."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_array, as_int, as_sizes
from jaxops._core.asserts import assert_min_rank
from jaxops._core.axes import Axes, as_axes, as_axis
from jaxops._core.errors import error, op
from jaxops._core.indices import as_integers, signed
from jaxops._core.staging import compiled


@op
def flip(x: ArrayLike, axis: IntsLike, name: str | None = None) -> Array:
    """Reverse the order along some axes.

    Args:
        x: An array of any dtype, possibly empty.
        axis: Static. One axis or several; [] reverses none.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.flip([[1, 2], [3, 4]], 1).tolist()
        [[2, 1], [4, 3]]
    """
    x, given = as_array(x, "x"), as_sizes(axis, "axis")
    return compiled(lax.rev)(x, dimensions=as_axes(given, x.ndim) if given else ())


@op
def roll(
    x: ArrayLike, shifts: IntsLike, axis: IntsLike | None = None, name: str | None = None
) -> Array:
    """Shift the elements along some axes; those that leave one end enter at the other.

    Args:
        x: An array of any dtype, possibly empty.
        shifts: One integer for each axis. They may be traced.
        axis: Static. One axis or several. None shifts `x` as if it were flat.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.roll([1, 2, 3], 1).tolist()
        [3, 1, 2]
    """
    x = as_array(x, "x")
    axes = tuple(as_axis(item, x.ndim) for item in as_sizes(() if axis is None else axis, "axis"))
    is_dynamic = any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(shifts))
    steps = as_integers(shifts, "shifts").reshape(-1) if is_dynamic else as_sizes(shifts, "shifts")
    if len(steps) != max(len(axes), 1):
        raise error(
            ValueError,
            f"shifts must hold one number for each axis, {max(len(axes), 1)} in all, got "
            f"{len(steps)}.",
        )
    return _roll(x, steps, axes=axes) if is_dynamic else _roll(x, shifts=steps, axes=axes)


@compiled
def _roll(x: Array, shifts: Any, *, axes: Axes) -> Array:
    if 0 in x.shape or not x.ndim:
        return x
    rolled = x if axes else x.reshape(-1)
    for i, axis in enumerate(axes or (0,)):
        shift, size = shifts[i], rolled.shape[axis]
        rolled = jnp.roll(rolled, signed(shift) if isinstance(shift, Array) else shift % size, axis)
    return rolled.reshape(x.shape)


@op
def rot90(x: ArrayLike, k: IntLike = 1, axes: IntsLike = (0, 1), name: str | None = None) -> Array:
    """Rotate by quarter turns, from the first of two axes toward the second.

    With the default axes, a printed matrix turns counterclockwise.

    Args:
        x: An array of any dtype, at least 2-D and possibly empty.
        k: Static. How many turns; negative ones go the other way.
        axes: Static. Two distinct axes.

    Returns:
        An array like `x`, with the sizes of `axes` exchanged if `k` is odd.

    Examples:
        >>> jaxops.rot90([[1, 2], [3, 4]]).tolist()
        [[2, 4], [1, 3]]
    """
    x, given = as_array(x, "x"), as_sizes(axes, "axes")
    assert_min_rank(x, "x", 2)
    plane = tuple(as_axis(axis, x.ndim, "axes entry") for axis in given)
    if len(plane) != 2 or plane[0] == plane[1]:
        raise error(ValueError, f"axes must name two distinct axes, got {given}.")
    return compiled(jnp.rot90)(x, k=as_int(k, "k") % 4, axes=plane)
