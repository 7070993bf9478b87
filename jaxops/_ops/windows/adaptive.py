"""Adaptive pooling, whose windows follow from the size of the result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_flag
from jaxops._core.asserts import assert_real
from jaxops._core.axes import Axes, check_not_empty
from jaxops._core.dtypes import cast, extreme_identity, widen
from jaxops._core.errors import op
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.images.operands import as_images, per_axis, resized
from jaxops._ops.images.resizing import checked_resize
from jaxops._ops.images.taps import Resize, taps_of
from jaxops._ops.windows.geometry import WindowAxis, Windows
from jaxops._ops.windows.max_pooling import pool_maxima
from jaxops._ops.windows.xla.maxima import NO_INDEX, first_largest, keys_of, pixel_indices
from jaxops._steps.along_axis import gather


@op
def adaptive_avg_pool1d(
    x: ArrayLike, output_size: IntLike | Sequence[IntLike | None], name: str | None = None
) -> Array:
    """`adaptive_avg_pool2d` along one axis.

    Args:
        x: Sequences, of shape (N, C, L). N and C may be 0.
        output_size: Static. The number of windows.

    Returns:
        Float sequences of shape (N, C, output_size).

    Examples:
        >>> jaxops.nn.functional.adaptive_avg_pool1d([[[1, 3, 5]]], 2).tolist()
        [[[2.0, 4.0]]]
    """
    return checked_resize(*_as_adaptive(1, x, output_size, None))


@op
def adaptive_avg_pool2d(
    x: ArrayLike,
    output_size: IntLike | Sequence[IntLike | None],
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """The means of `output_size` windows, which together cover each image.

    Of n windows along H pixels, window i runs from `floor(i * H / n)` to `ceil((i + 1) * H / n)`.

    Args:
        x: Images, of shape (N, C, H, W) or (N, H, W, C). N and C may be 0.
        output_size: Static. One size, or a height and a width; None keeps that size of `x`.
        data_format: Static. "NCHW" or "NHWC".

    Returns:
        Float images in the format of `x`.

    Examples:
        >>> jaxops.nn.functional.adaptive_avg_pool2d([[[[1, 3, 5]]]], [1, 2]).tolist()
        [[[[2.0, 4.0]]]]
    """
    return checked_resize(*_as_adaptive(2, x, output_size, data_format))


@op
def adaptive_avg_pool3d(
    x: ArrayLike,
    output_size: IntLike | Sequence[IntLike | None],
    data_format: str = "NCDHW",
    name: str | None = None,
) -> Array:
    """`adaptive_avg_pool2d` along three axes.

    Args:
        x: Volumes, of shape (N, C, D, H, W) or (N, D, H, W, C). N and C may be 0.
        output_size: Static. One size, or one for each spatial axis; None keeps that size of `x`.
        data_format: Static. "NCDHW" or "NDHWC".

    Returns:
        Float volumes in the format of `x`.

    Examples:
        >>> jaxops.nn.functional.adaptive_avg_pool3d(jnp.arange(8).reshape(1, 1, 2, 2, 2), 1).item()
        3.5
    """
    return checked_resize(*_as_adaptive(3, x, output_size, data_format))


@op
def adaptive_max_pool1d(
    x: ArrayLike,
    output_size: IntLike | Sequence[IntLike | None],
    return_mask: bool = False,
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """`adaptive_max_pool2d` along one axis.

    Args:
        x: Real sequences, of shape (N, C, L). N and C may be 0.
        output_size: Static. The number of windows.
        return_mask: Static. Whether to also return each maximum's position along L, as int32.

    Returns:
        Sequences in the dtype of `x`; or those and the indices.

    Examples:
        >>> jaxops.nn.functional.adaptive_max_pool1d([[[1, 3, 5, 2, 0]]], 2).tolist()
        [[[5, 5]]]
    """
    return _adaptive_max_pool(1, x, output_size, return_mask)


@op
def adaptive_max_pool2d(
    x: ArrayLike,
    output_size: IntLike | Sequence[IntLike | None],
    return_mask: bool = False,
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """The maxima of `output_size` windows, which are those of `adaptive_avg_pool2d`.

    NaN propagates. The first of equal elements gets the gradient.

    Args:
        x: Real images, of shape (N, C, H, W). N and C may be 0.
        output_size: Static. One size, or a height and a width; None keeps that size of `x`.
        return_mask: Static. Whether to also return each maximum's index, `row * W + column`,
            as int32.

    Returns:
        Images in the dtype of `x`; or those and the indices.

    Examples:
        >>> jaxops.nn.functional.adaptive_max_pool2d([[[[1, 3, 5], [4, 0, 2]]]], [1, 2]).tolist()
        [[[[4, 5]]]]
    """
    return _adaptive_max_pool(2, x, output_size, return_mask)


@op
def adaptive_max_pool3d(
    x: ArrayLike,
    output_size: IntLike | Sequence[IntLike | None],
    return_mask: bool = False,
    name: str | None = None,
) -> Array | tuple[Array, Array]:
    """`adaptive_max_pool2d` along three axes.

    Args:
        x: Real volumes, of shape (N, C, D, H, W). N and C may be 0.
        output_size: Static. One size, or one for each spatial axis; None keeps that size of `x`.
        return_mask: Static. Whether to also return each maximum's index,
            `(plane * H + row) * W + column`, as int32.

    Returns:
        Volumes in the dtype of `x`; or those and the indices.

    Examples:
        >>> jaxops.nn.functional.adaptive_max_pool3d([[[[[1, 7]], [[3, 2]]]]], 1).tolist()
        [[[[[7]]]]]
    """
    return _adaptive_max_pool(3, x, output_size, return_mask)


def _as_adaptive(
    rank: int, x: ArrayLike, output_size: Any, data_format: str | None
) -> tuple[Array, Axes, tuple[Resize, ...]]:
    x, axes = as_images(x, data_format, rank + 2)
    old, given = [x.shape[axis] for axis in axes], output_size
    if isinstance(given, (list, tuple)) and len(given) == rank:
        given = [size if new is None else new for size, new in zip(old, given, strict=True)]
    sizes = zip(old, per_axis(given, "output_size", rank), strict=True)
    return x, axes, tuple(Resize(*pair, "area") for pair in sizes)


def _adaptive_max_pool(
    rank: int, x: ArrayLike, output_size: Any, return_mask: bool
) -> Array | tuple[Array, Array]:
    x, axes, resizes = _as_adaptive(rank, x, output_size, None)
    with_indices = as_flag(return_mask, "return_mask")
    assert_real(x, "x")
    check_not_empty(x.shape, axes, "x", "a maximum")
    check_result_size(resized(x.shape, axes, [resize.new for resize in resizes]))
    if any(resize.old % resize.new != 0 or not resize.is_static for resize in resizes):
        return _uneven_maxima(x, axes=axes, resizes=resizes, with_indices=with_indices)
    tiles = (WindowAxis(r.old, r.old // r.new, r.old // r.new, 1, 0, 0, r.new) for r in resizes)
    return pool_maxima(x, windows=Windows(axes, tuple(tiles)), with_indices=with_indices)


@compiled
def _uneven_maxima(
    x: Array, *, axes: Axes, resizes: tuple[Resize, ...], with_indices: bool
) -> Array | tuple[Array, Array]:
    """Find each window's winner, along one axis after another, and then read it."""
    wide = widen(force_rounding(x))
    keys, indices = keys_of(lax.stop_gradient(wide)), pixel_indices(x, axes)
    start = extreme_identity(keys.dtype, "max"), NO_INDEX
    for axis, resize in zip(axes, resizes, strict=True):
        pixels, weights = taps_of(resize)
        # A short window reads its first pixel again.
        pixels = jnp.where(weights > 0, pixels, pixels[:, :1]).astype(np.int32)
        candidates = tuple(jnp.take(a, pixels, axis, mode="clip") for a in (keys, indices))
        keys, indices = lax.reduce(candidates, start, first_largest, [axis + 1])
    values = gather(lax.collapse(wide, 2), lax.collapse(indices, 2), 2)
    values = cast(values.reshape(indices.shape), x.dtype)
    return (values, indices) if with_indices else values
