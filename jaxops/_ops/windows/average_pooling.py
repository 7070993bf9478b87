"""Average pooling over one, two or three spatial axes."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntsLike, as_flag, as_number
from jaxops._core.dtypes import cast, float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.staging import compiled
from jaxops._ops.windows.geometry import PaddingLike, Windows, as_pool, pixel_counts
from jaxops._ops.windows.pool_steps import window_means


@op
def avg_pool1d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: PaddingLike = 0,
    exclusive: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
) -> Array:
    """`avg_pool2d` along one axis. As in Paddle, `exclusive` comes before `ceil_mode` here.

    Args:
        x: Sequences, of shape (N, C, L). N and C may be 0.
        kernel_size: Static. This and the other options are as in `avg_pool2d`.
        padding: Static, as in `conv1d`.

    Returns:
        Float sequences of shape (N, C, windows).

    Examples:
        >>> jaxops.nn.functional.avg_pool1d([[[1, 5, 2, 0]]], 2, padding=1).tolist()
        [[[1.0, 3.5, 0.0]]]
    """
    return _avg_pool(1, x, kernel_size, stride, padding, ceil_mode, exclusive, None, None)


@op
def avg_pool2d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """The mean of each window, summed in at least float32.

    Args:
        x: Images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        kernel_size: Static. One size, or a height and a width.
        stride: Static. One step, or one for each axis; by default `kernel_size`.
        padding: Static, as in `conv2d`.
        ceil_mode: Static. Whether to add a last window that reaches past the padding. As in Paddle
            it is kept even if it covers no pixel; a mean over nothing is NaN.
        exclusive: Static. False counts the padding, as zeros.
        divisor_override: Static. If given, each window's sum is divided by it instead.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Float images in the format of `x`.

    Examples:
        >>> jaxops.nn.functional.avg_pool2d([[[[1, 5, 2, 0], [2, 4, 0, 2]]]], 2).tolist()
        [[[[3.0, 1.0]]]]
    """
    options = ceil_mode, exclusive, divisor_override, data_format
    return _avg_pool(2, x, kernel_size, stride, padding, *options)


@op
def avg_pool3d(
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None = None,
    padding: PaddingLike = 0,
    ceil_mode: bool = False,
    exclusive: bool = True,
    divisor_override: float | None = None,
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Array:
    """`avg_pool2d` along three axes.

    Args:
        x: Volumes, of shape (N, C, D, H, W) or (N, D, H, W, C). N and C may be 0.
        kernel_size: Static. This and the other options are as in `avg_pool2d`.
        padding: Static, as in `conv3d`.
        data_format: Static. "NCDHW" or "NDHWC".

    Returns:
        Float volumes in the format of `x`.

    Examples:
        >>> jaxops.nn.functional.avg_pool3d(jnp.arange(16).reshape(1, 1, 2, 2, 4), 2).tolist()
        [[[[[6.5, 8.5]]]]]
    """
    options = ceil_mode, exclusive, divisor_override, data_format
    return _avg_pool(3, x, kernel_size, stride, padding, *options)


def _avg_pool(
    rank: int,
    x: ArrayLike,
    kernel_size: IntsLike,
    stride: IntsLike | None,
    padding: PaddingLike,
    ceil_mode: bool,
    exclusive: bool,
    divisor_override: float | None,
    data_format: str | None,
) -> Array:
    x, windows = as_pool(rank, x, kernel_size, stride, padding, ceil_mode, data_format)
    divisor = None if divisor_override is None else as_number(divisor_override, "divisor_override")
    if divisor is not None and divisor <= 0:
        raise error(ValueError, f"divisor_override must be positive, got {divisor:g}.")
    exclusive = as_flag(exclusive, "exclusive")
    return _pool_means(x, windows=windows, exclusive=exclusive, divisor=divisor)


@compiled
def _pool_means(x: Array, *, windows: Windows, exclusive: bool, divisor: float | None) -> Array:
    dtype = float_dtype(x.dtype)
    options = {"windows": windows, "exclusive": exclusive, "divisor": divisor}
    means = window_means(widen_to_float(x, dtype), backward=False, **options)
    if divisor is None and windows.may_be_empty:
        means = jnp.where(pixel_counts(windows, with_padding=not exclusive) == 0, jnp.nan, means)
    return cast(means, dtype)
