"""`unfold` and `fold` (im2col and col2im): from images to columns of patches, and back."""

from __future__ import annotations

import functools
import operator

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array
from jaxops._core.asserts import assert_axis_size, assert_rank
from jaxops._core.dtypes import cast, widen
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._ops.images.operands import as_images, per_axis
from jaxops._ops.windows.geometry import WindowAxis, as_margins, window_axes
from jaxops._ops.windows.xla.taps import pad_axis


def _as_patches(
    sizes: Shape, kernel_sizes: IntsLike, strides: IntsLike, paddings: IntsLike, dilations: IntsLike
) -> tuple[WindowAxis, ...]:
    top, left, bottom, right = as_margins(paddings, "paddings", 2)
    steps = (
        per_axis(kernel_sizes, "kernel_sizes", 2),
        per_axis(strides, "strides", 2),
        per_axis(dilations, "dilations", 2),
    )
    return window_axes(sizes, *steps, [(top, bottom), (left, right)])


def _is_tiling(w: WindowAxis) -> bool:
    return w.stride == w.kernel and w.dilation == 1


def _unfold_axis(x: Array, axis: int, w: WindowAxis) -> Array:
    """Split one spatial axis in two: the offset within a window, and the window's index."""
    x = pad_axis(x, axis, w.before, w.after)
    if _is_tiling(w):
        tiles = lax.slice_in_dim(x, 0, w.count * w.kernel, axis=axis)
        return tiles.reshape(*x.shape[:axis], w.count, w.kernel, *x.shape[axis + 1 :]).swapaxes(
            axis, axis + 1
        )
    starts, extent = range(0, w.kernel * w.dilation, w.dilation), (w.count - 1) * w.stride + 1
    return jnp.stack([lax.slice_in_dim(x, i, i + extent, w.stride, axis) for i in starts], axis)


def _fold_axis(x: Array, axis: int, w: WindowAxis) -> Array:
    """The transpose of `_unfold_axis`."""
    if _is_tiling(w):
        joined = lax.collapse(x.swapaxes(axis, axis + 1), axis, axis + 2)
        return pad_axis(joined, axis, -w.before, w.size + w.before - w.count * w.kernel)
    starts = (i * w.dilation - w.before for i in range(w.kernel))
    extent = (w.count - 1) * w.stride + 1
    taps = zip(jnp.unstack(x, axis=axis), starts, strict=True)
    return functools.reduce(
        operator.add, (pad_axis(tap, axis, i, w.size - i - extent, w.stride - 1) for tap, i in taps)
    )


@op
def unfold(
    x: ArrayLike,
    kernel_sizes: IntsLike,
    strides: IntsLike = 1,
    paddings: IntsLike = 0,
    dilations: IntsLike = 1,
    name: str | None = None,
) -> Array:
    """Each window of the images as a column.

    Args:
        x: Images of any dtype, of shape (N, C, H, W). N and C may be 0.
        kernel_sizes: Static. One size, or a height and a width.
        strides: Static. One step, or one for each axis.
        paddings: Static. One size, one for each axis, or four: top, left, bottom, right.
        dilations: Static. The distance between a window's pixels; one, or one for each axis.

    Returns:
        An array of shape (N, C * height * width, windows).

    Examples:
        >>> jaxops.nn.functional.unfold([[[[1, 2, 3]]]], [1, 2]).tolist()
        [[[1, 2], [2, 3]]]
    """
    x, _ = as_images(x, None, 4)
    return _unfold(x, windows=_as_patches(x.shape[2:], kernel_sizes, strides, paddings, dilations))


@compiled
def _unfold(x: Array, *, windows: tuple[WindowAxis, ...]) -> Array:
    down, across = windows
    patches = cast(_unfold_axis(_unfold_axis(widen(x), 3, across), 2, down), x.dtype).swapaxes(3, 4)
    return patches.reshape(
        x.shape[0], x.shape[1] * down.kernel * across.kernel, down.count * across.count
    )


@op
def fold(
    x: ArrayLike,
    output_sizes: IntsLike,
    kernel_sizes: IntsLike,
    strides: IntsLike = 1,
    paddings: IntsLike = 0,
    dilations: IntsLike = 1,
    name: str | None = None,
) -> Array:
    """Images from columns of windows, which add up where they overlap.

    Args:
        x: An array of shape (N, C * height * width, windows), as `unfold` gives it. N and C may be
            0.
        output_sizes: Static. One size, or H and W.
        kernel_sizes: Static. This and the rest are as in `unfold`.

    Returns:
        An array of shape (N, C, H, W).

    Examples:
        >>> F = jaxops.nn.functional
        >>> F.fold([[[1, 2], [2, 3]]], [1, 3], [1, 2]).tolist() == [[[[1, 4, 3]]]]
        True
    """
    x = as_array(x, "x")
    assert_rank(x, "x", 3)
    down, across = _as_patches(
        per_axis(output_sizes, "output_sizes", 2), kernel_sizes, strides, paddings, dilations
    )
    assert_axis_size(
        x, "x", 2, down.count * across.count, f"for {down.count} by {across.count} windows"
    )
    if x.shape[1] % (down.kernel * across.kernel) != 0:
        raise error(
            ValueError,
            f"axis 1 of x, of shape {x.shape}, must hold {down.kernel} by {across.kernel} pixels "
            "for each channel.",
        )
    return _fold(x, windows=(down, across))


@compiled
def _fold(x: Array, *, windows: tuple[WindowAxis, ...]) -> Array:
    down, across = windows
    channels = x.shape[1] // (down.kernel * across.kernel)
    patches = widen(x).reshape(
        x.shape[0], channels, down.kernel, across.kernel, down.count, across.count
    )
    return cast(_fold_axis(_fold_axis(patches.swapaxes(3, 4), 2, down), 3, across), x.dtype)
