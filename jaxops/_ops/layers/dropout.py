"""Dropout of elements, and of whole slices."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntsLike,
    as_array,
    as_flag,
    as_fraction,
    as_key,
    as_option,
    as_real_array,
    is_traced,
)
from jaxops._core.asserts import assert_rank
from jaxops._core.axes import Axes, as_axes
from jaxops._core.dtypes import cast, float_dtype, real_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.scalars import as_scalar
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled


@op
def dropout(
    x: ArrayLike,
    p: float | Array = 0.5,
    axis: IntsLike | None = None,
    training: bool = True,
    inplace: bool = False,
    mode: str = "upscale_in_train",
    name: str | None = None,
    *,
    key: Array | None = None,
) -> Array:
    """In training, set each element to 0 with probability `p`.

    A key drops the same elements in every dtype, with x64 on or off. A dropped element is 0 and
    has gradient 0, even if it was NaN.

    Args:
        x: An array, possibly empty.
        p: A number from 0 to 1. It may be traced; then it gets no gradient, and gives NaN if it is
            out of range.
        axis: Static. The axes along which the draws differ; by default all. Along the others,
            elements are dropped together, so 0 drops whole rows.
        training: Static.
        inplace: Static. True raises ValueError, since JAX's arrays cannot change.
        mode: Static. "upscale_in_train" divides what is kept by `1 - p`. "downscale_in_infer"
            leaves that alone, and multiplies by `1 - p` when not `training`.
        key: The random key. Training needs one, unless `p` is a concrete 0 or 1. Use a new key for
            each call, and for each item under `vmap`.

    Returns:
        An array of the shape and float or complex dtype of `x`.

    Examples:
        >>> y = jaxops.nn.functional.dropout(jnp.ones(100), 0.75, key=jax.random.key(0))
        >>> jnp.unique(y).tolist()
        [0.0, 4.0]
    """
    x = as_array(x, "x")
    if as_flag(inplace, "inplace"):
        raise error(
            ValueError, "inplace=True cannot change a JAX array. Leave it out, and use the result."
        )
    axes, training = as_axes(axis, x.ndim), as_flag(training, "training")
    modes = "upscale_in_train", "downscale_in_infer"
    upscales = as_option(mode, "mode", modes) == "upscale_in_train"
    traced = as_scalar(as_real_array(p, "p"), "p") if is_traced(p) else None
    rate = None if is_traced(p) else as_fraction(p, "p")
    draws = training and rate not in (0, 1)
    return _dropout(
        x,
        traced,
        as_dropout_key(key, "key") if draws else None,
        rate=rate,
        axes=axes,
        training=training,
        upscales=upscales,
    )


@op
def dropout2d(
    x: ArrayLike,
    p: float | Array = 0.5,
    training: bool = True,
    data_format: str = "NCHW",
    name: str | None = None,
    *,
    key: Array | None = None,
) -> Array:
    """In training, set each channel of each image to 0 with probability `p`, and scale the rest.

    Args:
        x: An array of shape (batch, channels, height, width), possibly empty.
        p: As in `dropout`. What is kept is divided by `1 - p`.
        training: Static.
        data_format: Static. "NCHW", or "NHWC" for channels last. A key drops the same channels in
            both.
        key: The random key, as in `dropout`.

    Returns:
        An array of the shape and float or complex dtype of `x`.

    Examples:
        >>> y = jaxops.nn.functional.dropout2d(jnp.ones((1, 50, 2, 2)), key=jax.random.key(0))
        >>> jnp.unique(y.sum((2, 3))).tolist()
        [0.0, 8.0]
    """
    x = as_array(x, "x")
    assert_rank(x, "x", 4)
    channels = 1 if as_option(data_format, "data_format", ("NCHW", "NHWC")) == "NCHW" else 3
    return dropout(x, p, (0, channels), training, key=key)


def as_dropout_key(key: Any, name: str) -> Array:
    """The key of a call that draws."""
    if key is None:
        raise error(
            ValueError,
            "dropout in training is random, and JAX has no global random state. Pass "
            f"{name}=jax.random.key(...), or training=False.",
        )
    return as_key(key, name)


def drop(x: Array, key: Array | None, rate: Any, shape: Shape, upscales: bool = True) -> Array:
    """`x` with zeros where a mask of `shape` says so. A `rate` of 1 needs no key."""
    share = 1 - rate
    # A float32 draw is cheaper than a float64 one, and does not depend on x64.
    is_kept = key is not None and jax.random.bernoulli(key, jnp.asarray(share, np.float32), shape)
    if upscales:
        x = x / jnp.asarray(jnp.where(share == 0, 1, share), x.dtype)
    return jnp.where(is_kept, x, 0)


@compiled
def _dropout(
    x: Array,
    traced_rate: Array | None,
    key: Array | None,
    *,
    rate: Any,
    axes: Axes,
    training: bool,
    upscales: bool,
) -> Array:
    dtype = float_dtype(x.dtype)
    if rate == 0 or 0 in x.shape or (upscales and not training):
        return cast(x, dtype)
    y = widen_to_float(x, dtype)
    if traced_rate is not None:
        rate = cast(lax.stop_gradient(traced_rate), real_dtype(y.dtype))
    if training:
        shape = tuple(size if i in axes else 1 for i, size in enumerate(x.shape))
        y = drop(y, key, rate, shape, upscales)
    else:
        y = y * jnp.asarray(1 - rate, y.dtype)
    if traced_rate is not None:
        y = y * cast(jnp.where((rate >= 0) & (rate <= 1), 1, jnp.nan), y.dtype)
    return cast(y, dtype)
