"""`max_unpool2d`, which puts the results of a max pool back where they came from."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_sizes
from jaxops._core.asserts import assert_shape
from jaxops._core.axes import Axes
from jaxops._core.errors import error, op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_index
from jaxops._core.sizes import Shape, check_result_size, surely_less, with_size
from jaxops._core.staging import compiled
from jaxops._ops.images.operands import as_images, channel_axis, per_axis, resized
from jaxops._ops.indexing.scatter_reduce import scatter_reduce
from jaxops._steps.along_axis import resolve_label


@op
@poisoning
def max_unpool2d(
    x: ArrayLike,
    indices: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: IntsLike = 0,
    data_format: str = "NCHW",
    output_size: IntsLike | None = None,
    name: str | None = None,
) -> Array:
    """Images of zeros, with each element of `x` at its index. Among duplicates the last wins.

    Overlapping windows can share a maximum. Only the last of them then gets its gradient, so that a
    pool followed by this op has the true derivative. Paddle gives it to each of them.

    Args:
        x: Pooled images of any dtype, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        indices: Integers in the shape of `x`, as `max_pool2d` gives them: `row * width + column` in
            the result. -1, which marks a window with no pixel, writes nothing.
        kernel_size: Static. The pool's kernel size; one, or a height and a width.
        stride: Static. The pool's step; by default `kernel_size`.
        padding: Static. The pool's padding; one size, or one for each axis.
        data_format: Static. "NCHW" or "NHWC".
        output_size: Static. The result's height and width, or its whole shape. Each must lie within
            a stride of the default, `(H - 1) * stride + kernel_size - 2 * padding`. Pass the shape
            of the pool's input unless it is that default: with another width, the indices name
            other pixels.

    Returns:
        Images in the dtype and format of `x`.

    Examples:
        >>> F = jaxops.nn.functional
        >>> pooled, indices = F.max_pool2d([[[[1, 5], [3, 4]]]], 2, return_mask=True)
        >>> F.max_unpool2d(pooled, indices, 2).tolist()
        [[[[0, 5], [0, 0]]]]
    """
    x, axes = as_images(x, data_format, 4)
    kernels = per_axis(kernel_size, "kernel_size", 2)
    strides = kernels if stride is None else per_axis(stride, "stride", 2)
    steps = zip(axes, kernels, strides, per_axis(padding, "padding", 2, minimum=0), strict=True)
    sizes = tuple(
        (x.shape[axis] - 1) * step + kernel - 2 * pad for axis, kernel, step, pad in steps
    )
    if output_size is not None:
        sizes = _as_output_size(output_size, axes, sizes, strides)
    if any(surely_less(size, 1) for size in sizes):
        raise error(
            ValueError,
            f"x of shape {x.shape} gives sizes {sizes}, but each must be at least 1. Check "
            "kernel_size, stride and padding.",
        )
    shape, pixels = resized(x.shape, axes, sizes), math.prod(sizes)
    check_result_size((shape[0], shape[channel_axis(axes)], pixels))
    indices = as_index(indices, "indices", pixels, "padding")
    assert_shape(indices, "indices", x.shape, "to give each element of x one")
    return _unpool(x, indices, axes=axes, shape=shape)


def _as_output_size(value: Any, axes: Axes, usual: Shape, strides: Shape) -> Shape:
    sizes = as_sizes(value, "output_size", minimum=0)
    if len(sizes) == len(axes) + 2:
        sizes = tuple(sizes[axis] for axis in axes)
    least, most = (
        tuple(size + sign * (step - 1) for size, step in zip(usual, strides, strict=True))
        for sign in (-1, 1)
    )
    if len(sizes) != len(axes) or any(map(surely_less, (*sizes, *most), (*least, *sizes))):
        raise error(
            ValueError,
            f"output_size must be a height and a width between {least} and {most}, or a whole "
            f"shape with those, got {sizes}.",
        )
    return sizes


@compiled
def _unpool(x: Array, indices: Array, *, axes: Axes, shape: Shape) -> Array:
    axis, end = axes[0], axes[-1] + 1
    pixels = math.prod(shape[axis:end])
    x, indices = (lax.collapse(a, axis, end) for a in (x, indices))
    zeros = jnp.zeros_like(x, shape=with_size(x.shape, axis, pixels))
    return scatter_reduce(zeros, resolve_label(indices, pixels), x, axis, "assign", True).reshape(
        shape
    )
