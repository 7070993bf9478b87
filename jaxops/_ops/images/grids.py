"""`grid_sample` and `affine_grid`: sampling images at given points, and affine grids of points."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_flag, as_option, as_sizes
from jaxops._core.asserts import assert_axis_size, assert_rank, assert_real, assert_shape
from jaxops._core.axes import check_not_empty
from jaxops._core.dtypes import accumulation_dtype, cast, float_dtype, real_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.indices import size_like
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Shape, Size, check_result_size, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.piecewise import clamp
from jaxops._numerics.workarounds import block_fma, exact_divide
from jaxops._ops.images.blending import blend
from jaxops._ops.images.operands import as_images


@op
def grid_sample(
    x: ArrayLike,
    grid: ArrayLike,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    name: str | None = None,
) -> Array:
    """The images' values at given points. Both the images and the points get gradients.

    Args:
        x: Images, of shape (N, C, H, W) or (N, C, D, H, W). N and C may be 0.
        grid: Real points, of shape (N, h, w, 2) or (N, d, h, w, 3), with the coordinate along W
            first. -1 and 1 are an image's ends. Positions are computed in at least float32, and NaN
            gives NaN.
        mode: Static. "bilinear", or "nearest", which rounds halves to even.
        padding_mode: Static. What lies outside: "zeros", the "border" pixel, or a "reflection".
        align_corners: Static. Whether the ends are the outer pixels' centres, rather than their
            edges.

    Returns:
        Float images of shape (N, C, h, w) or (N, C, d, h, w).

    Examples:
        >>> jaxops.nn.functional.grid_sample([[[[0.0, 4.0]]]], [[[[0.5, 0.0]]]]).tolist()
        [[[[3.0]]]]
    """
    (x, axes), grid = as_images(x, None, 4, 5), as_array(grid, "grid")
    assert_real(grid, "grid", "it holds coordinates")
    assert_rank(grid, "grid", x.ndim)
    assert_axis_size(grid, "grid", 0, x.shape[0], f"for the images of x, of shape {x.shape}")
    assert_axis_size(grid, "grid", -1, len(axes), "for a coordinate along each spatial axis")
    check_not_empty(x.shape, axes, "x", "sampling")
    return _sample(
        x,
        grid,
        is_nearest=as_option(mode, "mode", ("bilinear", "nearest")) == "nearest",
        padding=as_option(padding_mode, "padding_mode", ("zeros", "border", "reflection")),
        align_corners=as_flag(align_corners, "align_corners"),
    )


def _in_pixels(coordinate: Array, size: Array, padding: str, align_corners: bool) -> Array:
    """Convert a normalised coordinate to pixels, with pixel centres at whole numbers."""
    if padding == "reflection":  # About -1 and 1, which are the ends in either alignment.
        phase = jnp.remainder(coordinate + 1, 4)
        coordinate = jnp.where(
            jnp.abs(coordinate) <= 1, coordinate, jnp.where(phase > 2, 3 - phase, phase - 1)
        )
    span, shift = (size - 1, 0) if align_corners else (size, 0.5)
    position = block_fma((clamp(coordinate, -4, 4) + 1) * (span / 2)) - shift
    if padding == "zeros":
        return position
    return jnp.where(position <= 0, 0, jnp.where(position >= size - 1, size - 1, position))


@compiled
def _sample(x: Array, grid: Array, *, is_nearest: bool, padding: str, align_corners: bool) -> Array:
    dtype, (batch, channels, *sizes) = float_dtype(x.dtype), x.shape
    shape = (batch, channels, *grid.shape[1:-1])
    if 0 in shape:
        return jnp.zeros(shape, dtype)
    points = widen_to_float(block_fma(grid), real_dtype(dtype)).reshape(batch, -1, len(sizes))
    # Each corner is a tuple: its flat index, whether it lies inside the image, and its weight.
    corners: list[tuple[Any, Any, Any]] = [(0, True, 1)]
    for axis, size in enumerate(sizes):
        length = number_like(size, points)
        position = _in_pixels(points[..., -1 - axis], length, padding, align_corners)
        low = lax.stop_gradient(jnp.round(position) if is_nearest else jnp.floor(position))
        pixel = cast(low, np.dtype(np.int32))
        fraction = jnp.where(jnp.isnan(low), low, 0) if is_nearest else position - low
        sides = [(pixel, 1 - fraction), (pixel + 1, fraction)][: 1 if is_nearest else 2]
        limit = size_like(size, pixel)
        corners = [
            (flat * limit + i, is_inside & (i >= 0) & (i < limit), weight * w)
            for flat, is_inside, weight in corners
            for i, w in sides
        ]
    pixels, wide = math.prod(sizes), accumulation_dtype(dtype)
    # A half-precision image that is read at few points is not widened as a whole.
    reads_few = surely_less(len(corners) * points.shape[1], pixels)
    images = cast(x, dtype if reads_few else wide).reshape(batch, channels, pixels)
    indices = [
        jnp.where(is_inside, flat, size_like(pixels, flat)) for flat, is_inside, _ in corners
    ]
    weights = jnp.stack([cast(weight, wide) for *_, weight in corners], 1)
    samples = blend(jnp.stack(indices, 1), images, weights, None, pixels=pixels)
    return cast(samples, dtype).reshape(shape)


@op
def affine_grid(
    theta: ArrayLike, out_shape: IntsLike, align_corners: bool = True, name: str | None = None
) -> Array:
    """The points at which `grid_sample` must read to apply affine maps, at full precision.

    Args:
        theta: Real maps from a result's coordinates to an image's, of shape (N, 2, 3) or (N, 3, 4).
        out_shape: Static. (N, C, H, W) or (N, C, D, H, W). A spatial axis of size 1 lies at 0.
        align_corners: Static, as in `grid_sample`.

    Returns:
        A float array of shape (N, H, W, 2) or (N, D, H, W, 3).

    Examples:
        >>> jaxops.nn.functional.affine_grid([[[1, 0, 0], [0, 1, 0]]], [1, 1, 1, 2]).tolist()
        [[[[-1.0, 0.0], [1.0, 0.0]]]]
    """
    theta, shape = as_array(theta, "theta"), as_sizes(out_shape, "out_shape", minimum=0)
    assert_real(theta, "theta", "it maps coordinates")
    if len(shape) not in (4, 5):
        raise error(ValueError, f"out_shape must hold 4 or 5 sizes, got {shape}.")
    assert_shape(
        theta, "theta", (shape[0], len(shape) - 2, len(shape) - 1), f"for out_shape {shape}"
    )
    check_result_size((shape[0], *shape[2:], len(shape) - 2))
    return _affine_grid(
        theta, sizes=shape[2:], align_corners=as_flag(align_corners, "align_corners")
    )


@compiled
def _affine_grid(theta: Array, *, sizes: Shape, align_corners: bool) -> Array:
    dtype = float_dtype(theta.dtype)
    theta = widen_to_float(theta, dtype)

    def centres(size: Size) -> Array:
        length = number_like(size, theta)
        span = jnp.maximum(length - float(align_corners), 1)
        return exact_divide(2 * lax.iota(theta.dtype, size) - (length - 1), span)

    axes = jnp.meshgrid(*map(centres, sizes), indexing="ij")
    points = jnp.stack([*reversed(axes), jnp.ones_like(axes[0])], -1)
    return cast(jnp.einsum("...k,nck->n...c", points, theta, precision="highest"), dtype)
