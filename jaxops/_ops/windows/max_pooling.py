"""Max pooling over one, two or three spatial axes."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntsLike, as_flag
from jaxops._core.asserts import assert_real
from jaxops._core.dtypes import cast, extreme_identity, is_inexact, widen
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.windows.geometry import PaddingLike, Windows, as_pool, pixel_counts
from jaxops._ops.windows.pool_steps import window_maxima
from jaxops._ops.windows.xla.maxima import NO_INDEX


@op
def max_pool1d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """`max_pool2d` along one axis.

    Args:
        x: Real sequences, of shape (N, C, L). N and C may be 0.
        kernel_size: Static. This, `stride` and `ceil_mode` are as in `max_pool2d`.
        padding: Static, as in `conv1d`. The padding is never the maximum.
        return_mask: Static. Whether to also return each maximum's position along L, as int32.

    Returns:
        Sequences in the dtype of `x`; or those and the positions.

    Examples:
        >>> jaxops.nn.functional.max_pool1d([[[1, 5, 2, 0, 3]]], 2, ceil_mode=True).tolist()
        [[[5, 2, 3]]]
    """
    return _max_pool(1, x, kernel_size, stride, padding, return_mask, ceil_mode, None)


@op
def max_pool2d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """The maximum of each window; NaN propagates. The first of equal elements gets the gradient.

    Args:
        x: Real images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        kernel_size: Static. One size, or a height and a width.
        stride: Static. One step, or one for each axis; by default `kernel_size`.
        padding: Static, as in `conv2d`. The padding is never the maximum.
        return_mask: Static. Whether to also return each maximum's index, `row * W + column`, as
            int32.
        ceil_mode: Static. Whether to add a last window that reaches past the padding. As in Paddle
            it is kept even if it covers no pixel, and then gives the dtype's lowest number and
            index -1.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Images in the dtype and format of `x`; or those and the indices.

    Examples:
        >>> jaxops.nn.functional.max_pool2d([[[[1, 5, 2, 0], [3, 4, 0, 1]]]], 2).tolist()
        [[[[5, 2]]]]
    """
    return _max_pool(2, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


@op
def max_pool3d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: PaddingLike = 0,
    return_mask: bool = False,
    ceil_mode: bool = False,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """`max_pool2d` along three axes.

    Args:
        x: Real volumes, of shape (N, C, D, H, W) or (N, D, H, W, C). N and C may be 0.
        kernel_size: Static. This, `stride` and `ceil_mode` are as in `max_pool2d`.
        padding: Static, as in `conv3d`. The padding is never the maximum.
        return_mask: Static. Whether to also return each maximum's index,
            `(plane * H + row) * W + column`, as int32.
        data_format: Static. "NCDHW" or "NDHWC".

    Returns:
        Volumes in the dtype and format of `x`; or those and the indices.

    Examples:
        >>> jaxops.nn.functional.max_pool3d(jnp.arange(16).reshape(1, 1, 2, 2, 4), 2).tolist()
        [[[[[13, 15]]]]]
    """
    return _max_pool(3, x, kernel_size, stride, padding, return_mask, ceil_mode, data_format)


def _max_pool(
    rank: int,
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None,
    padding: PaddingLike,
    return_mask: bool,
    ceil_mode: bool,
    data_format: str | None,
) -> Array | tuple[Array, Array]:
    x, windows = as_pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    assert_real(x, "x")
    return pool_maxima(x, windows=windows, with_indices=as_flag(return_mask, "return_mask"))


@compiled
def pool_maxima(x: Array, *, windows: Windows, with_indices: bool) -> Array | tuple[Array, Array]:
    """The maximum of each window in the dtype of `x`, and if asked for its index."""
    values, indices = window_maxima(widen(force_rounding(x)), windows=windows)
    values = cast(values, x.dtype)
    if windows.may_be_empty:
        lowest = jnp.finfo(x.dtype).min if is_inexact(x.dtype) else extreme_identity(x.dtype, "max")
        values = jnp.where(pixel_counts(windows) == 0, lowest, values)
        indices = jnp.where(indices == NO_INDEX, -1, indices)
    return (values, indices) if with_indices else values
