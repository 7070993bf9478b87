"""Local response normalisation."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_int, as_number, as_size
from jaxops._core.dtypes import cast, float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import is_static
from jaxops._core.staging import compiled
from jaxops._numerics import elementary
from jaxops._numerics.norms import range_scale
from jaxops._numerics.workarounds import stable_divide
from jaxops._ops.normalisation.operands import as_channels

# Up to this many neighbours are visited in one fused pass; more, by a loop, to compile quickly.
_MAX_UNROLLED = 16


@op
def local_response_norm(
    x: ArrayLike,
    size: IntLike,
    alpha: float = 1e-4,
    beta: float = 0.75,
    k: float = 1.0,
    data_format: str = "NCHW",
    name: str | None = None,
) -> Array:
    """`x / (k + alpha * mean(x**2))**beta`, with the mean over a window of adjacent channels.

    It stays accurate when the squares would overflow or underflow. All arguments but `x` are
    static.

    Args:
        x: A real array of shape (batch, channels, ...) and at least 3 axes, possibly empty.
        size: The window, which reaches `size // 2` channels back and `(size - 1) // 2` ahead.
            Channels that do not exist count as 0.
        alpha: At least 0. It weighs the mean of the squares, not their sum.
        beta: The exponent.
        k: At least 0. If it is 0, a window of zeros gives 0 and gradient 0.
        data_format: As in `batch_norm`.

    Returns:
        An array of the shape and float dtype of `x`.

    Examples:
        >>> x = jnp.array([[[4.0], [0.0], [-2.0]]])
        >>> jaxops.nn.functional.local_response_norm(x, 3, alpha=3, beta=0.5, k=0).tolist()
        [[[1.0], [0.0], [-1.0]]]
    """
    x, axis = as_channels(x, data_format, min_rank=3)
    size = as_size(as_int(size, "size"), "size", minimum=1)
    alpha, k = as_number(alpha, "alpha", minimum=0), as_number(k, "k", minimum=0)
    if alpha == k == 0:
        raise error(ValueError, "alpha and k are both 0, so x would be divided by 0.")
    reach, beta = (size // 2, (size - 1) // 2), as_number(beta, "beta")
    return _local_response_norm(x, axis=axis, reach=reach, weight=alpha / size, beta=beta, k=k)


@compiled
def _local_response_norm(x: Array, **options: Any) -> Array:
    dtype = float_dtype(x.dtype)
    return cast(x if 0 in x.shape else _damped(widen_to_float(x, dtype), **options)[0], dtype)


def _over_window(
    combine: Callable[..., Array], arrays: list[Array], axis: int, reach: tuple[int, int]
) -> Array:
    """Fold `combine(total, *neighbours)` over each element's window, from a total of 0."""
    channels = arrays[0].shape[axis]
    back, ahead = (min(n, channels - 1) if is_static(channels) else n for n in reach)
    widths = [(back, ahead) if i == axis else (0, 0) for i in range(arrays[0].ndim)]
    padded = [jnp.pad(x, widths) for x in arrays]

    def visit(total: Array, padded: list[Array], start: int) -> Array:
        window = (lax.slice_in_dim(x, start, start + channels, axis=axis) for x in padded)
        return combine(total, *window)

    def advance(_: Array, state: Any) -> Any:
        # Rolling avoids a dynamic slice, on which checkify fails inside a checkpoint.
        total, padded = state
        return visit(total, padded, 0), [jnp.roll(x, -1, axis) for x in padded]

    total, size = jnp.zeros_like(arrays[0]), back + 1 + ahead
    if size > _MAX_UNROLLED:
        return lax.fori_loop(0, size, advance, (total, padded))[0]
    for start in range(size):
        total = visit(total, padded, start)
    return total


def _power(root: Array, beta: float) -> Array:
    """`root**(1 - 2 * beta)`. The default beta needs no general power, which is slow."""
    return elementary.rsqrt(root) if beta == 0.75 else root ** (1 - 2 * beta)


def _damped_backward(
    cotangents: Any,
    results: Any,
    x: Array,
    *,
    axis: int,
    reach: tuple[int, int],
    weight: float,
    beta: float,
    k: float,
) -> tuple[Array]:
    (g, d_root), (y, root) = cotangents, results
    usable = jnp.where(root == 0, 1, root)
    inverse = jnp.where(root == 0, 0, stable_divide(1, usable))
    d_root = weight * (d_root - g * (2 * beta * (y * inverse)))
    through_roots = _over_window(
        lambda total, d_root, inverse: total + d_root * (x * inverse),
        [d_root, inverse],
        axis,
        (reach[1], reach[0]),
    )
    return (g * (_power(usable, beta) * inverse) + through_roots,)


@gradient_rule(_damped_backward)
def _damped(
    x: Array, *, axis: int, reach: tuple[int, int], weight: float, beta: float, k: float
) -> tuple[Array, Array]:
    """The result, and root = sqrt(k + weight * sum(x**2)), which fits where its square does not."""
    largest = _over_window(lambda most, x: jnp.maximum(most, jnp.abs(x)), [x], axis, reach)
    scale = range_scale(jnp.maximum(math.sqrt(weight) * largest, math.sqrt(k)))
    factor = math.sqrt(weight) * scale
    squares = _over_window(lambda total, x: total + jnp.square(x * factor), [x], axis, reach)
    root = jnp.sqrt(jnp.square(math.sqrt(k) * scale) + squares) / scale
    usable = jnp.where(root == 0, 1, root)
    return x / usable * _power(usable, beta), root
