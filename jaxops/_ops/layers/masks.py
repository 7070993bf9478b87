"""Masks from the lengths of sequences."""

from __future__ import annotations

from typing import Any

import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_real_array, as_size, is_readable
from jaxops._core.broadcasting import with_rank
from jaxops._core.counts import as_result_size
from jaxops._core.dtype_arguments import as_dtype
from jaxops._core.dtypes import DType, cast, is_inexact, widen
from jaxops._core.errors import error, op
from jaxops._core.indices import largest_label, signed
from jaxops._core.sizes import Size, check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding


@op
def sequence_mask(
    x: ArrayLike, maxlen: IntLike | None = None, dtype: Any = "int64", name: str | None = None
) -> Array:
    """For each length in `x`, a row that is 1 at the positions below it and 0 at the others.

    Args:
        x: Real lengths of any shape, possibly empty. One above `maxlen` gives all ones, and a
            negative one all zeros.
        maxlen: Static. The size of a row. None or -1 means the largest length, rounded down, which
            needs concrete lengths.
        dtype: Static. The dtype of the result.

    Returns:
        An array of shape (*x.shape, maxlen). It has no gradient.

    Examples:
        >>> jaxops.nn.functional.sequence_mask([1, 3, 0]).tolist()
        [[1, 0, 0], [1, 1, 1], [0, 0, 0]]
    """
    lengths = as_real_array(x, "x")
    size = -1 if maxlen is None else as_size(maxlen, "maxlen", minimum=-1)
    if size == -1:
        # Inside jit, only what the caller passed is still concrete.
        given = np.asarray(x) if is_readable(x) else lengths
        if isinstance(given, np.ndarray) and not np.isfinite(given).all():
            raise error(
                ValueError, "x holds NaN or infinity, so has no largest length. Pass maxlen."
            )
        size = max(as_result_size(None, lambda: largest_label(given), given, name="maxlen"), 0)
    check_result_size((*lengths.shape, size))
    return _sequence_mask(lengths, size=size, dtype=as_dtype(dtype, np.int64))


@compiled
def _sequence_mask(lengths: Array, *, size: Size, dtype: DType) -> Array:
    lengths = widen(force_rounding(lengths)) if is_inexact(lengths.dtype) else signed(lengths)
    positions = with_rank(lax.iota(lengths.dtype, size), lengths.ndim + 1)
    return cast(positions < lengths[..., None], dtype)
