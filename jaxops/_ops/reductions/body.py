"""Argument checks and masking for all reductions. Masked elements never affect a result."""

import math
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_flag
from jaxops._core.asserts import assert_bool
from jaxops._core.axes import Axes, as_axes, reduced_shape
from jaxops._core.broadcasting import check_expands, with_rank
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast
from jaxops._core.internals.cotangents import guard_cotangent
from jaxops._core.pairwise import with_pairwise_flag
from jaxops._core.recomputing import recomputed_if_uneven
from jaxops._core.scalars import number_like
from jaxops._core.sizes import surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import block_fma, force_rounding


def reduce_over(
    function: Callable[..., Array],
    x: ArrayLike,
    axis: IntsLike | None,
    keepdim: bool,
    where: ArrayLike | None,
    allows_fma: bool = False,
    streams_if: Callable[[Array], bool] | None = None,
    **options: Any,
) -> Array:
    """Check a reduction's arguments, and compute `function(x, mask, axes=axes, **options)`.

    `mask` is None or has the rank of `x`. The function keeps the reduced axes, with size 1.

    By default `x` is rounded as if it had been stored in memory, which can cost a copy.
    `allows_fma=True` saves the copy, and lets XLA fuse the producer of `x` into a multiply-add.
    That is safe if the function does not compare or subtract elements, or materialises `x` itself.

    With `streams_if` and no mask, the function gets `streams_if(x)` as the option `is_pairwise`,
    which is for `reduce_streaming`.
    """
    x = as_array(x, "x")
    mask = None if where is None else as_array(where, "where")
    if mask is not None:
        assert_bool(mask, "where")
        check_expands(mask.shape, x.shape, "where")
    axes, keepdim = as_axes(axis, x.ndim), as_flag(keepdim, "keepdim")
    options |= {"function": function, "axes": axes, "keepdim": keepdim, "allows_fma": allows_fma}
    if streams_if is None or mask is not None:
        return _reduce(x, mask, **options)
    return with_pairwise_flag(lambda x, **flag: _reduce(x, None, **options, **flag), x, streams_if)


@compiled
@chunked_under_vmap()
@recomputed_if_uneven
def _reduce(
    x: Array,
    mask: Array | None,
    *,
    function: Callable[..., Array],
    axes: Axes,
    keepdim: bool,
    allows_fma: bool,
    **options: Any,
) -> Array:
    x = force_rounding(x) if allows_fma else block_fma(x)
    if len(axes) < x.ndim and all(size == 1 for size in x.shape[: min(axes, default=x.ndim)]):
        x = guard_cotangent(x)  # The gradient of a sum is then a broadcast along its first axis.
    mask = None if mask is None else with_rank(mask, x.ndim)
    return function(x, mask, axes=axes, **options).reshape(reduced_shape(x.shape, axes, keepdim))


def masked(x: Array, mask: Array | None, fill: Any) -> Array:
    """`x` with `fill` in place of what the mask hides."""
    if mask is None:
        return x
    return jnp.where(mask, x, jnp.asarray(fill, x.dtype))


def count_of(x: Array, mask: Array | None, axes: Axes) -> Array:
    """How many elements each result covers, in the dtype of `x`."""
    size = math.prod(x.shape[axis] for axis in axes)
    if mask is None:
        return number_like(size, x)
    # XLA adds floats faster, and float32 counts exactly up to 2**24.
    counter = jnp.float32 if surely_less(size, 2**24) else jnp.int32
    counts = cast(total(mask.astype(counter), axes, keepdims=True), x.dtype)
    copies = math.prod(x.shape[axis] for axis in axes if mask.shape[axis] != x.shape[axis])
    counts = counts * number_like(copies, x) if size != 0 else jnp.zeros_like(counts)
    return jnp.broadcast_to(counts, reduced_shape(x.shape, axes, True))
