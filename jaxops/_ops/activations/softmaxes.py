"""Activations that normalise along an axis."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntLike, as_array
from jaxops._core.axes import as_axis
from jaxops._core.dtype_arguments import as_real_float_dtype
from jaxops._core.dtypes import DType, cast, widen
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._steps import softmax as steps


@op
def softmax(
    x: ArrayLike, axis: IntLike = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Array:
    """`exp(x)` divided by its sum along an axis, without overflow at any magnitude.

    A row that is all -inf counts as fully masked: it gives zeros, and gradient 0.

    Args:
        x: A real array, possibly empty.
        axis: Static. The axis to normalise over.
        dtype: Static. If given, `x` is cast to this float first.

    Returns:
        A float array of the shape of `x`.

    Examples:
        >>> jaxops.nn.functional.softmax([[1e8, 1e8], [-jnp.inf, -jnp.inf]]).tolist()
        [[0.5, 0.5], [0.0, 0.0]]
    """
    return checked_softmax(x, axis, dtype, log=False)


@op
def log_softmax(
    x: ArrayLike, axis: IntLike = -1, dtype: DTypeLike | None = None, name: str | None = None
) -> Array:
    """The logarithm of `softmax`. It is accurate near 0 and, unlike Paddle's, is not clamped.

    A row that is all -inf stays -inf, and has gradient 0.

    Args:
        x: A real array, possibly empty.
        axis: Static. The axis to normalise over.
        dtype: Static. If given, `x` is cast to this float first.

    Returns:
        A float array of the shape of `x`.

    Examples:
        >>> jaxops.nn.functional.log_softmax([0.0, -200.0]).tolist()
        [0.0, -200.0]
    """
    return checked_softmax(x, axis, dtype, log=True)


def checked_softmax(x: ArrayLike, axis: IntLike, dtype: Any, *, log: bool) -> Array:
    """Check a user's arguments, and compute the softmax or, with `log`, the log-softmax."""
    x = as_array(x, "x")
    target = as_real_float_dtype(dtype, x)
    return _softmax_in_dtype(x, axis=as_axis(axis, x.ndim), dtype=target, log=log)


@compiled
def _softmax_in_dtype(x: Array, *, axis: int, dtype: DType, log: bool) -> Array:
    logits = widen(force_rounding(cast(jnp.atleast_1d(x), dtype)))
    return cast(steps.softmax(logits, axis=axis, log=log), dtype).reshape(x.shape)
