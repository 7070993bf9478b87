"""Slices by lists of axes and bounds."""

from __future__ import annotations

import jax
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_sizes
from jaxops._core.asserts import assert_min_rank
from jaxops._core.axes import as_axis
from jaxops._core.errors import error, op
from jaxops._core.indices import size_like
from jaxops._core.sizes import Size, is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._steps.along_axis import take_slices

# A bound this large means "to the end". It is a special case because it cannot be compared with
# a symbolic size.
_OPEN = 2**31 - 1


def _cut(x: Array, axes: IntsLike, **bounds: IntsLike) -> Array:
    sliced_axes = [as_axis(item, x.ndim, "axes entry") for item in as_sizes(axes, "axes")]
    if len(set(sliced_axes)) != len(sliced_axes):
        raise error(
            ValueError, f"axes {tuple(sliced_axes)} names an axis twice; each may stand once."
        )
    lists = {name: as_sizes(value, name) for name, value in bounds.items()}
    for name, values in lists.items():
        if len(values) != len(sliced_axes):
            raise error(
                ValueError,
                f"{name} must hold one number for each of the {len(sliced_axes)} axes, "
                f"got {values}.",
            )
    if 0 in lists.get("strides", ()):
        raise error(ValueError, f"strides must not hold 0, got {lists['strides']}.")
    ranges = dict(zip(sliced_axes, zip(*lists.values(), strict=True), strict=True))
    return _slice(x, ranges=tuple(ranges.get(axis, (None,)) for axis in range(x.ndim)))


@compiled
def _slice(x: Array, *, ranges: tuple[tuple[Size, ...], ...]) -> Array:
    for axis, (start, *rest) in enumerate(ranges):
        if start is not None:
            x = _slice_along(x, axis, start, *rest)
    return x


def _slice_along(x: Array, axis: int, start: Size, end: Size, stride: int = 1) -> Array:
    size = x.shape[axis]
    if stride < 0:  # Index i of the reversed axis is index -1 - i of the original.
        return _slice_along(lax.rev(x, (axis,)), axis, -1 - start, -1 - end, -stride)

    def clipped(bound: Size) -> Size:
        if surely_less(bound, 0):
            return jax.core.max_dim(bound + size, 0) if not surely_less(bound, 1 - _OPEN) else 0
        return size if surely_less(_OPEN - 1, bound) else jax.core.min_dim(bound, size)

    first = clipped(start)
    last = jax.core.max_dim(clipped(end), first)
    if stride == 1 or is_static(size, first, last):
        return lax.slice_in_dim(x, first, last, stride, axis)
    # JAX cannot transpose a stride along a symbolic axis.
    steps = lax.iota(np.int32, -((first - last) // stride))
    indices = size_like(first, steps) + stride * steps
    return take_slices(x, indices, axis=axis, index_shape=indices.shape)


@op
def slice(
    input: ArrayLike, axes: IntsLike, starts: IntsLike, ends: IntsLike, name: str | None = None
) -> Array:
    """`input[start:end]` along each of some axes. Bounds are clipped, and the result may be empty.

    Args:
        input: An array of any dtype, at least 1-D.
        axes: Static. Distinct axes.
        starts: Static. One for each axis; negative ones count from the end. For a traced start, see
            `jax.lax.dynamic_slice`.
        ends: Static. Likewise, and not included.

    Returns:
        An array of the rank of `input`.

    Examples:
        >>> jaxops.slice([[1, 2, 3], [4, 5, 6]], [1], [1], [99]).tolist()
        [[2, 3], [5, 6]]
    """
    x = as_array(input, "input")
    assert_min_rank(x, "input", 1)
    return _cut(x, axes, starts=starts, ends=ends)


@op
def strided_slice(
    x: ArrayLike,
    axes: IntsLike,
    starts: IntsLike,
    ends: IntsLike,
    strides: IntsLike,
    name: str | None = None,
) -> Array:
    """`x[start:end:stride]` along each of some axes, by Python's rules. The result may be empty.

    Args:
        x: An array of any dtype, at least 1-D.
        axes: Static. Distinct axes.
        starts: Static. One for each axis; negative ones count from the end.
        ends: Static. Likewise, and not included.
        strides: Static, and not 0. A negative one runs backward.

    Returns:
        An array of the rank of `x`.

    Examples:
        >>> jaxops.strided_slice([1, 2, 3, 4], [0], [3], [0], [-2]).tolist()
        [4, 2]
    """
    x = as_array(x, "x")
    assert_min_rank(x, "x", 1)
    return _cut(x, axes, starts=starts, ends=ends, strides=strides)
