"""Histograms with bins of equal width."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_flag,
    as_int,
    as_real_array,
    as_size,
    as_static_number,
    is_readable,
)
from jaxops._core.asserts import assert_shape
from jaxops._core.dtypes import DType, accumulation_dtype, cast, is_inexact, widen, widest_float
from jaxops._core.errors import error, op
from jaxops._core.faults import poison_of
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.division import quotient
from jaxops._numerics.ranges import HEADROOM
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import block_fma, exact_divide
from jaxops._ops.reductions import extremes
from jaxops._ops.search.counting import tally


@op
def histogram(
    input: ArrayLike,
    bins: IntLike = 100,
    min: float = 0.0,
    max: float = 0.0,
    weight: ArrayLike | None = None,
    density: bool = False,
    name: str | None = None,
) -> Array:
    """How many elements fall in each of `bins` equal parts of a range.

    As in Paddle, the bin of `x` is `floor((x - min) * bins / (max - min))`: a value on an edge goes
    to the bin above, and `max` to the last. Integers are placed exactly if the bounds are whole.
    Elements outside the range are left out, and so is NaN.

    Args:
        input: A real array of any shape. If it is empty, the counts are 0 and a density is NaN.
        bins: Static. At least 1.
        min: Static. The lower bound. If it equals `max`, the range is that of the data, widened by
            1 each way if that is a point. Infinite or NaN data then raises ValueError; if traced,
            it makes every bin NaN, or the highest integer.
        max: Static. The upper bound. Unlike in Paddle, integer data does not truncate the bounds.
        weight: None, or a real array of the shape of `input`, to sum in place of counting.
        density: Static. Whether to scale the result so that its integral over the range is 1.

    Returns:
        A vector of `bins` counts, of JAX's default integer; float32 with `weight` or `density`.

    Examples:
        >>> jaxops.histogram([1.0, 2.0, 1.0, 9.0], bins=4, min=0, max=4).tolist()
        [0, 2, 1, 0]
        >>> jaxops.histogram([0, 1, 4], bins=2, weight=[1.0, 2.0, 1.0], density=True).tolist()
        [0.375, 0.125]
    """
    x, bins = as_real_array(input, "input"), as_size(as_int(bins, "bins"), "bins", minimum=1)
    check_result_size((bins,))
    if weight is not None:
        weight = as_real_array(weight, "weight", "the result is float32")
        assert_shape(weight, "weight", x.shape, "like input")
    bounds = _as_bounds(min, max, accumulation_dtype(x.dtype))
    result, has_range = _histogram(
        x, bounds, weight, bins=bins, density=as_flag(density, "density")
    )
    if bounds is None and is_readable(has_range) and not has_range:
        raise error(
            ValueError,
            "input holds NaN or an infinity, so it has no finite range. Pass min and max.",
        )
    return result


def _as_bounds(low: Any, high: Any, dtype: DType) -> Any:
    """The range, in the dtype in which to place data of `dtype`; None for the data's own."""
    low, high = as_static_number(low, "min"), as_static_number(high, "max")
    if not low <= high:
        raise error(ValueError, f"min must be at most max, got {low:g} and {high:g}.")
    if low == high:
        return None
    if not is_inexact(dtype):
        limits = np.iinfo(dtype)
        if limits.min <= low and high <= limits.max and low % 1 == high % 1 == 0:
            return np.array([int(low), int(high)], dtype)
        dtype = widest_float()
    largest = float(np.finfo(dtype).max)
    if low < -largest or high > largest:
        raise error(ValueError, f"min and max must be finite in {dtype}, got {low:g} and {high:g}.")
    bounds = np.array([low, high], dtype)
    if bounds[0] == bounds[1]:
        raise error(
            ValueError,
            f"min and max must differ in {dtype}, got {low!r} and {high!r}. Subtract an offset "
            "from them and from input.",
        )
    return bounds


@compiled
def _histogram(
    x: Array, bounds: Array | None, weight: Array | None, *, bins: int, density: bool
) -> tuple[Array, Array]:
    """The result, and whether the range is finite."""
    x = widen(block_fma(x)).ravel()
    if bounds is None:
        is_empty = 0 in x.shape
        low, high = (
            jnp.zeros((), x.dtype) if is_empty else f(x) for f in (extremes.min, extremes.max)
        )
    else:
        x, (low, high) = cast(x, bounds.dtype), bounds
    has_range = jnp.isfinite(low) & jnp.isfinite(high)
    place = _place_floats if is_inexact(x.dtype) else _place_integers
    index, bins_per_unit = place(x, low, high, bins)
    # A point is the middle of a range of width 2. Adding 1 to it could be lost to rounding.
    index = jnp.where(low == high, bins // 2, jnp.clip(index, 0, bins - 1))
    bins_per_unit = jnp.where(low == high, bins / 2, bins_per_unit)
    if bounds is not None:
        index = jnp.where((x >= low) & (x <= high), index, bins)
    sums = tally(index, None if weight is None else weight.ravel(), bins)
    if weight is None and not density:
        return jnp.where(has_range, sums, poison_of(sums.dtype)), has_range
    if density:
        sums = cast(sums, widest_float())
        sums = quotient(sums, total(sums, keepdims=True)) * cast(bins_per_unit, sums.dtype)
    return cast(sums, np.dtype(np.float32)) * jnp.where(has_range, np.float32(1), np.nan), has_range


def _place_floats(x: Array, low: Array, high: Array, bins: int) -> tuple[Array, Array]:
    """The bin of each element within the range, and how many bins a unit holds."""
    # Scaling by a power of two changes no digit, and keeps differences and products in range.
    size = lax.stop_gradient(jnp.maximum(abs(low), abs(high)))
    one = jnp.ones((), x.dtype)
    scale = jnp.where(
        size > HEADROOM, one / HEADROOM, jnp.where(size < 1 / HEADROOM, HEADROOM, one)
    )
    span = jnp.where(low == high, 1, high * scale - low * scale)
    x, low, width = lax.stop_gradient((jnp.where((x >= low) & (x <= high), x, low), low, span))
    position = exact_divide((x * scale - low * scale) * bins, width)
    return cast(position, np.dtype(np.int32)), quotient(bins * scale, span)


def _place_integers(x: Array, low: Array, high: Array, bins: int) -> tuple[Array, Array]:
    """The same for integers, whose product `(x - low) * bins` may not fit any dtype.

    It is built bit by bit of `bins`, as a quotient and a remainder of the division by the span.
    """
    unsigned = np.dtype(f"uint{8 * x.dtype.itemsize}")
    offset, span = (lax.bitcast_convert_type(a - low, unsigned) for a in (x, high))

    def add(index: Array, rest: Array, term: Array) -> tuple[Array, Array]:
        carries = rest >= span - term
        return index + cast(carries, index.dtype), rest + term - jnp.where(carries, span, 0)

    index, rest = jnp.zeros(x.shape, jnp.int32), offset
    for bit in f"{bins:b}"[1:]:
        index, rest = add(2 * index, rest, rest)
        if bit == "1":
            index, rest = add(index, rest, offset)
    # For `high` itself the remainder is a whole span, and the index is that of the last bin.
    return index, bins / cast(jnp.maximum(span, 1), widest_float())
