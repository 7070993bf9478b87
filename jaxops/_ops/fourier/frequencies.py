"""The frequencies of a spectrum's bins, and their order."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    IntsLike,
    as_array,
    as_number,
    as_size,
    as_sizes,
)
from jaxops._core.asserts import assert_min_rank
from jaxops._core.axes import as_axis
from jaxops._core.dtype_arguments import as_dtype
from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.errors import error, op
from jaxops._core.scalars import number_like
from jaxops._core.sizes import check_result_size, is_static, surely_less
from jaxops._ops.shape.reordering import roll


def _frequencies(n: IntLike, d: float, dtype: Any, *, onesided: bool) -> Array:
    length, spacing, dtype = as_size(n, "n"), as_number(d, "d"), as_dtype(dtype, np.float32)
    if surely_less(length, 1):
        raise error(ValueError, f"n must be at least 1, got {length}: an empty signal has no bins.")
    if spacing == 0 or math.isinf(spacing):
        raise error(ValueError, f"d must be finite and not 0, got {spacing:g}.")
    if not jnp.issubdtype(dtype, jnp.floating):
        raise error(TypeError, f"dtype must be a real float dtype, got {dtype}.")
    count, negatives = (length // 2 + 1, 0) if onesided else (length, length // 2)
    check_result_size((count,))
    if is_static(length):
        cycles = np.roll(np.arange(count) - negatives, -negatives)
        with np.errstate(over="ignore"):
            return jnp.asarray((cycles / (length * spacing)).astype(dtype))
    index = lax.iota(np.int32, count)
    wrapped = jnp.where(index < count - negatives, index, index - length)
    wide = cast(wrapped, accumulation_dtype(dtype))
    return cast(wide / (number_like(length, wide) * spacing), dtype)


@op
def fftfreq(
    n: IntLike, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None
) -> Array:
    """The frequency of each bin of `fft`: 0, the positive ones, and then the negative ones.

    They are rounded once, from float64, unless `n` is symbolic.

    Args:
        n: Static. The signal's length, at least 1.
        d: Static. The time between samples, not 0. Frequencies are in cycles per unit of it.
        dtype: Static. A float dtype, by default float32.

    Returns:
        A vector of `n`.

    Examples:
        >>> jaxops.fft.fftfreq(4, d=1 / 8000).tolist()
        [0.0, 2000.0, -4000.0, -2000.0]
    """
    return _frequencies(n, d, dtype, onesided=False)


@op
def rfftfreq(
    n: IntLike, d: float = 1.0, dtype: DTypeLike | None = None, name: str | None = None
) -> Array:
    """The frequency of each bin of `rfft`, from 0 up.

    They are rounded once, from float64, unless `n` is symbolic.

    Args:
        n: Static. The signal's length, at least 1.
        d: Static. The time between samples, not 0. Frequencies are in cycles per unit of it.
        dtype: Static. A float dtype, by default float32.

    Returns:
        A vector of `n // 2 + 1`.

    Examples:
        >>> jaxops.fft.rfftfreq(4, d=1 / 8000).tolist()
        [0.0, 2000.0, 4000.0]
    """
    return _frequencies(n, d, dtype, onesided=True)


def _roll_by_half(x: ArrayLike, axes: IntsLike | None, direction: int) -> Array:
    x = as_array(x, "x")
    given = range(x.ndim) if axes is None else as_sizes(axes, "axes")
    if not given:
        return x
    assert_min_rank(x, "x", 1)
    found = [as_axis(axis, x.ndim, "axes entry") for axis in given]
    return roll(x, [direction * (x.shape[axis] // 2) for axis in found], found)


@op
def fftshift(x: ArrayLike, axes: IntsLike | None = None, name: str | None = None) -> Array:
    """Move frequency 0 from the start of each axis to its middle, so that frequencies ascend.

    Args:
        x: An array of any dtype, possibly empty.
        axes: Static. One axis or several. By default all, batch axes included.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.fft.fftshift([0, 1, 2, -2, -1]).tolist()
        [-2, -1, 0, 1, 2]
    """
    return _roll_by_half(x, axes, 1)


@op
def ifftshift(x: ArrayLike, axes: IntsLike | None = None, name: str | None = None) -> Array:
    """The inverse of `fftshift`. The two differ only along axes of odd length.

    Args:
        x: An array of any dtype, possibly empty.
        axes: Static. One axis or several. By default all, batch axes included.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.fft.ifftshift([-2, -1, 0, 1, 2]).tolist()
        [0, 1, 2, -2, -1]
    """
    return _roll_by_half(x, axes, -1)
