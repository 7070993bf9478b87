"""`pad`, with constant, reflect, replicate and circular modes."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_flag, as_option, as_sizes
from jaxops._core.dtypes import cast, widen
from jaxops._core.errors import error, op
from jaxops._core.scalars import as_fill_for, is_literal_zero
from jaxops._core.sizes import Shape, Size, check_result_size, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._ops.images.operands import ALL_FORMATS, as_images, resized

_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@op
def pad(
    x: ArrayLike,
    pad: IntsLike,
    mode: str = "constant",
    value: ArrayLike = 0.0,
    data_format: str | None = None,
    pad_from_left_axis: bool = True,
    name: str | None = None,
) -> Array:
    """Add elements before and after some axes. A negative size removes them.

    Args:
        x: An array of any dtype, possibly empty.
        pad: Static. A flat list of pairs of sizes, (before, after). The first pair is for the last
            axis, the second for the axis before it, and so on, with two exceptions. If `x` is 3-D
            to 5-D and there is a pair for each spatial axis, the first is for the last spatial
            axis. If there is a pair for every axis, see `pad_from_left_axis`.
        mode: Static. "constant", "reflect" about the edge element, "replicate" it, or "circular".
        value: The scalar that "constant" adds. It may be traced.
        data_format: Static. For `x.ndim - 2` pairs, where the spatial axes are: "NCL", "NCHW" or
            "NCDHW" by default, or "NLC", "NHWC" or "NDHWC".
        pad_from_left_axis: Static. With a pair for every axis, whether the first is for axis 0.

    Returns:
        An array in the dtype of `x`.

    Examples:
        >>> jaxops.nn.functional.pad([[[1, 2, 3]]], [2, 1], "reflect").tolist()
        [[[3, 2, 1, 2, 3, 2]]]
    """
    x, sizes, mode = as_array(x, "x"), as_sizes(pad, "pad"), as_option(mode, "mode", tuple(_MODES))
    if len(sizes) % 2 or len(sizes) > 2 * x.ndim:
        raise error(
            ValueError,
            f"pad must hold at most {x.ndim} pairs for x of shape {x.shape}, got {sizes}.",
        )
    pairs, axes = list(zip(sizes[::2], sizes[1::2], strict=True)), tuple(range(x.ndim))
    if len(pairs) == x.ndim - 2 and x.ndim in (3, 4, 5):
        axes = as_images(x, data_format, x.ndim)[1]
    elif data_format is not None:  # Paddle's layers pass their own at any rank.
        as_option(data_format, "data_format", ALL_FORMATS)
    if not (as_flag(pad_from_left_axis, "pad_from_left_axis") and len(pairs) == x.ndim):
        axes = axes[::-1]
    margins = resized(((0, 0),) * x.ndim, axes[: len(pairs)], pairs)
    check_result_size(
        [_padded_size(x.shape, axis, pair, mode) for axis, pair in enumerate(margins)]
    )
    if mode != "constant":
        return _pad_from_edges(x, margins=margins, mode=_MODES[mode])
    fill = None if is_literal_zero(value) else as_fill_for(x, value, "value")
    return _pad_constant(x, fill, margins=margins)


def _padded_size(shape: Shape, axis: int, pair: tuple[Size, Size], mode: str) -> Size:
    size, most = shape[axis], jax.core.max_dim(*pair)
    if surely_less(size + sum(pair), 0):
        reason = "that removes more than there is"
    elif mode == "reflect" and surely_less(0, most) and surely_less(size - 1, most):
        reason = "a reflection must be shorter than the axis"
    elif mode != "constant" and size == 0 and surely_less(0, most):
        reason = "it has nothing to repeat"
    else:
        return size + sum(pair)
    raise error(ValueError, f"cannot pad axis {axis} of x, of shape {shape}, by {pair}: {reason}.")


def _with_zeros(x: Array, margins: Sequence[tuple[Size, Size]]) -> Array:
    return lax.pad(x, np.zeros((), x.dtype), [(*pair, 0) for pair in margins])


@compiled
@replicating_shared_halves
def _pad_constant(x: Array, fill: Array | None, *, margins: tuple[tuple[Size, Size], ...]) -> Array:
    padded = _with_zeros(x, margins)
    if fill is None:
        return padded
    # `lax.pad` computes the fill's gradient as a difference of two sums, which cancels badly.
    fill = replicate(cast(fill, x.dtype), shape=padded.shape)
    return jnp.where(_with_zeros(jnp.ones(x.shape, bool), margins), padded, fill)


@compiled
def _pad_from_edges(x: Array, *, margins: tuple[tuple[Size, Size], ...], mode: str) -> Array:
    added, removed = (
        [(f(a, 0), f(b, 0)) for a, b in margins] for f in (jax.core.max_dim, jax.core.min_dim)
    )
    if 0 in x.shape:
        return _with_zeros(x, margins)
    return cast(_with_zeros(jnp.pad(widen(x), added, mode), removed), x.dtype)
