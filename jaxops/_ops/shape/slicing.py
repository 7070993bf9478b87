"""Reading and writing slices, by lists of axes and bounds."""

from __future__ import annotations

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_sizes
from jaxops._core.asserts import assert_min_rank
from jaxops._core.axes import as_axis
from jaxops._core.broadcasting import check_expands
from jaxops._core.dtype_arguments import as_values_for
from jaxops._core.dtypes import cast
from jaxops._core.errors import error, op
from jaxops._core.indices import size_like
from jaxops._core.sizes import Shape, Size, is_static, surely_less, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._steps.along_axis import take_slices

# A bound this large means "to the end". It is a special case because it cannot be compared with
# a symbolic size.
_OPEN = 2**31 - 1


class _Span(NamedTuple):
    """The positions that a slice takes along one axis, from the lowest up."""

    first: Size
    length: Size
    stride: int
    is_reversed: bool


def _ranges(x: Array, axes: IntsLike, **bounds: IntsLike) -> tuple[tuple[Size, ...], ...]:
    """For each axis of `x` its start, end and perhaps stride, or () if it is not sliced."""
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
    return tuple(ranges.get(axis, ()) for axis in range(x.ndim))


def _clipped(size: Size, start: Size, end: Size) -> tuple[Size, Size]:
    """The bounds of an ascending slice, within 0 to `size` and in order."""

    def clipped(bound: Size) -> Size:
        if surely_less(bound, 0):
            return jax.core.max_dim(bound + size, 0) if not surely_less(bound, 1 - _OPEN) else 0
        return size if surely_less(_OPEN - 1, bound) else jax.core.min_dim(bound, size)

    return clipped(start), jax.core.max_dim(clipped(end), clipped(start))


@compiled
def _slice(x: Array, *, ranges: tuple[tuple[Size, ...], ...]) -> Array:
    for axis, bounds in enumerate(ranges):
        if bounds:
            x = _slice_along(x, axis, *bounds)
    return x


def _slice_along(x: Array, axis: int, start: Size, end: Size, stride: int = 1) -> Array:
    size = x.shape[axis]
    if stride < 0:  # Index i of the reversed axis is index -1 - i of the original.
        return _slice_along(lax.rev(x, (axis,)), axis, -1 - start, -1 - end, -stride)
    first, last = _clipped(size, start, end)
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
    return _slice(x, ranges=_ranges(x, axes, starts=starts, ends=ends))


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
    return _slice(x, ranges=_ranges(x, axes, starts=starts, ends=ends, strides=strides))


@op
def slice_scatter(
    x: ArrayLike,
    value: ArrayLike,
    axes: IntsLike,
    starts: IntsLike,
    ends: IntsLike,
    strides: IntsLike,
    name: str | None = None,
) -> Array:
    """A copy of `x` in which `value` replaces what `strided_slice` would read.

    An empty slice changes nothing.

    Args:
        x: An array of any dtype, at least 1-D.
        value: An array that broadcasts to the slice. It is cast to the dtype of `x`.
        axes: Static. Distinct axes. Unlike in Paddle, they may be negative.
        starts: Static. One for each axis; negative ones count from the end. For a traced start, see
            `jax.lax.dynamic_update_slice`.
        ends: Static. Likewise, and not included.
        strides: Static, and not 0. A negative one runs backward.

    Returns:
        An array with the shape and dtype of `x`.

    Examples:
        >>> jaxops.slice_scatter([0, 0, 0, 0], [5, 7], [0], [3], [0], [-2]).tolist()
        [0, 7, 0, 5]
    """
    x = as_array(x, "x")
    assert_min_rank(x, "x", 1)
    value = as_values_for(x, value, "value")
    ranges = _ranges(x, axes, starts=starts, ends=ends, strides=strides)
    spans = tuple(_span(size, *bounds) for size, bounds in zip(x.shape, ranges, strict=True))
    check_expands(value.shape, tuple(span.length for span in spans), "value")
    return _write_slice(x, value, spans=spans)


def _span(size: Size, start: Size = 0, end: Size = _OPEN, stride: int = 1) -> _Span:
    if stride < 0:
        first, length, stride, _ = _span(size, -1 - start, -1 - end, -stride)
        return _Span(size - 1 - first - (length - 1) * stride, length, stride, True)
    first, last = _clipped(size, start, end)
    length = -((first - last) // stride)
    return _Span(first, length, 1 if length == 1 else stride, False)


@compiled
@replicating_shared_halves
def _write_slice(x: Array, value: Array, *, spans: tuple[_Span, ...]) -> Array:
    shape = tuple(span.length for span in spans)
    if 0 in shape:
        return x
    value = replicate(cast(value, x.dtype), shape=shape)
    value = lax.rev(value, [axis for axis, span in enumerate(spans) if span.is_reversed])
    if all(span.stride == 1 for span in spans):  # XLA can do this in place.
        corner = [jnp.asarray(span.first, np.int32) for span in spans]
        return lax.dynamic_update_slice(x, value, corner)
    is_written = _spread(jnp.ones(shape, bool), spans, x.shape)
    return jnp.where(is_written, _spread(value, spans, x.shape), x)


def _spread(block: Array, spans: tuple[_Span, ...], shape: Shape) -> Array:
    """Zeros of `shape`, with `block` at a slice's positions.

    The gaps come from a new axis, since JAX cannot transpose interior padding of a symbolic one.
    """

    def padded(x: Array, axis: int, before: Size, size: Size) -> Array:
        widths = [(0, 0, 0)] * x.ndim
        widths[axis] = (before, size - before - x.shape[axis], 0)
        return lax.pad(x, np.zeros((), x.dtype), widths)

    for axis, span in enumerate(spans):
        spaced = padded(jnp.expand_dims(block, axis + 1), axis + 1, 0, span.stride)
        block = spaced.reshape(with_size(block.shape, axis, span.length * span.stride))
        block = padded(block, axis, span.first, shape[axis])
    return block
