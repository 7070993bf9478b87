"""Rounding, clipping, and replacing non-finite values."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    are_readable,
    as_array,
    as_int,
    as_real_array,
    as_static_number,
    describe,
)
from jaxops._core.asserts import assert_real
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtype_arguments import check_scalars_fit
from jaxops._core.dtypes import DType, cast, common_dtype, float_dtype, is_inexact
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate, replicating_shared_halves
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.unary.body import UnaryOp, unary
from jaxops._ops.unary.formulas import replace_non_finite, round_to_decimals

_FLOOR, _CEIL, _TRUNC, _ROUND = (
    UnaryOp(f, keeps_integers=True) for f in (jnp.floor, jnp.ceil, jnp.trunc, round_to_decimals)
)
_FRAC = UnaryOp(lambda x: x - jnp.trunc(x), keeps_integers=True)
_NAN_TO_NUM = UnaryOp(replace_non_finite, keeps_integers=True, takes_complex=True)


@op
def floor(x: ArrayLike, name: str | None = None) -> Array:
    """The largest whole number that is at most each element. The gradient is 0.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.floor([1.5, -1.5]).tolist()
        [1.0, -2.0]
    """
    return unary(_FLOOR, x)


@op
def ceil(x: ArrayLike, name: str | None = None) -> Array:
    """The smallest whole number that is at least each element. The gradient is 0.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.ceil([1.5, -1.5]).tolist()
        [2.0, -1.0]
    """
    return unary(_CEIL, x)


@op
def trunc(input: ArrayLike, name: str | None = None) -> Array:
    """Each element rounded toward zero. The gradient is 0.

    Args:
        input: A real array, possibly empty.

    Returns:
        An array like `input`.

    Examples:
        >>> jaxops.trunc([1.5, -1.5]).tolist()
        [1.0, -1.0]
    """
    return unary(_TRUNC, as_real_array(input, "input"))


@op
def frac(x: ArrayLike, name: str | None = None) -> Array:
    """`x - trunc(x)`, which is NaN for an infinite element. The gradient is 1.

    Args:
        x: A real array, possibly empty.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.frac([1.25, -1.25]).tolist()
        [0.25, -0.25]
    """
    return unary(_FRAC, x)


@op
def round(x: ArrayLike, decimals: IntLike = 0, name: str | None = None) -> Array:
    """Each element rounded to a decimal place, with halves to even. The gradient is 0.

    Args:
        x: A real array, possibly empty.
        decimals: Static. A negative number rounds to tens, hundreds and so on, integers too.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.round([0.5, 1.5, 2.5]).tolist()
        [0.0, 2.0, 2.0]
    """
    return unary(_ROUND, x, decimals=as_int(decimals, "decimals"))


@op
def nan_to_num(
    x: ArrayLike,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    name: str | None = None,
) -> Array:
    """`x` with NaN and infinities replaced. What is replaced gets no gradient.

    Args:
        x: An array of any dtype, possibly empty.
        nan: Static. What replaces NaN.
        posinf: Static. What replaces inf; by default the dtype's largest number.
        neginf: Static. What replaces -inf; by default its lowest.

    Returns:
        An array like `x`.

    Examples:
        >>> jaxops.nan_to_num([jnp.nan, jnp.inf, 1.0], posinf=9).tolist()
        [0.0, 9.0, 1.0]
    """
    x = as_array(x, "x")
    high, low = (
        None if value is None else float(as_static_number(value, key))
        for key, value in (("posinf", posinf), ("neginf", neginf))
    )
    replacements = float(as_static_number(nan, "nan")), high, low
    largest = float(jnp.finfo(float_dtype(x.dtype)).max)
    return unary(_NAN_TO_NUM, x, replacements=replacements, largest=largest)


@op
def clip(
    x: ArrayLike,
    min: ArrayLike | None = None,
    max: ArrayLike | None = None,
    name: str | None = None,
) -> Array:
    """`x` within bounds. An element that lies on a bound keeps its whole gradient.

    Args:
        x: A real array, possibly empty. NaN stays NaN.
        min: None, or an array that broadcasts with `x`. It may be traced, and gets the gradient of
            what it replaces.
        max: Likewise. A concrete one below `min` raises ValueError; a traced one wins.

    Returns:
        An array of the broadcast shape and promoted dtype. Bounds that are single numbers leave a
        float `x` its dtype, and if they are floats they make integers float32.

    Examples:
        >>> jaxops.clip([-1, 2, 7], 0, 5).tolist()
        [0, 2, 5]
    """
    bounds: dict[str, Any] = {k: v for k, v in (("min", min), ("max", max)) if v is not None}
    arrays = {key: as_array(value, key) for key, value in {"x": x, **bounds}.items()}
    for key, array in arrays.items():
        assert_real(array, key)
    shape = common_shape({key: array.shape for key, array in arrays.items()})
    dtype = common_dtype(*arrays.values())
    if is_inexact(dtype) and not any(arrays[key].ndim for key in bounds):
        dtype = float_dtype(arrays["x"].dtype)
    check_scalars_fit(dtype, x=x, **bounds)
    if len(bounds) == 2 and are_readable(min, max) and np.any(np.greater(*bounds.values())):
        raise error(
            ValueError, f"min must be at most max, got {describe(min)} and {describe(max)}."
        )
    return _clip(arrays["x"], arrays.get("min"), arrays.get("max"), shape=shape, dtype=dtype)


@compiled
@replicating_shared_halves
def _clip(x: Array, low: Array | None, high: Array | None, *, shape: Shape, dtype: DType) -> Array:
    x = replicate(force_rounding(cast(x, dtype)), shape=shape)
    for bound, is_beyond in ((low, jnp.less), (high, jnp.greater)):
        if bound is not None:
            bound = replicate(force_rounding(cast(bound, dtype)), shape=shape)
            x = jnp.where(is_beyond(x, bound) | jnp.isnan(bound), bound, x)
    return x
