"""What the twelve transforms of `jaxops.fft` share: their checks, and one compiled function."""

import math
from typing import Any, Literal

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_option, as_size, as_sizes
from jaxops._core.asserts import assert_min_rank, assert_real
from jaxops._core.axes import Axes, as_axis, check_not_empty
from jaxops._core.dtypes import cast, float_dtype, real_dtype, widen
from jaxops._core.errors import error
from jaxops._core.sizes import Shape, check_result_size, is_static
from jaxops._core.staging import compiled
from jaxops._ops.fourier.dft import (
    complex_dft,
    complex_dtype,
    inverse_real_dft,
    real_dft,
    resized,
    scaled,
)
from jaxops._ops.fourier.sharding import over_batch_shards

Kind = Literal["fft", "ifft", "rfft", "irfft"]
# The power of the number of points by which each `norm` divides a forward transform.
_NORM_POWERS = {"backward": 0.0, "ortho": 0.5, "forward": 1.0}


def along_axis(kind: Kind, x: ArrayLike, n: Any, axis: Any, norm: str) -> Array:
    """A transform over one axis."""
    x = as_array(x, "x")
    assert_min_rank(x, "x", 1)
    axes = (as_axis(-1 if axis is None else axis, x.ndim),)
    return _checked(kind, x, None if n is None else (as_size(n, "n", minimum=1),), "n", axes, norm)


def over_axes(
    kind: Kind, x: ArrayLike, s: Any, axes: Any, norm: str, *, pair: bool = False
) -> Array:
    """A transform over several axes. With `pair`, `s` and `axes` must hold two entries."""
    x = as_array(x, "x")
    assert_min_rank(x, "x", 2 if pair else 1)
    lengths = None if s is None else as_sizes(s, "s", minimum=1)
    given = None if axes is None else as_sizes(axes, "axes")
    for name, values in (("s", lengths), ("axes", given)):
        if values is not None and not (len(values) == 2 if pair else 0 < len(values) <= x.ndim):
            expected = "2 entries" if pair else f"1 to {x.ndim} entries for x of shape {x.shape}"
            raise error(ValueError, f"{name} must hold {expected}, got {values}.")
    given = given or tuple(range(-len(lengths or x.shape), 0))
    if lengths and len(lengths) != len(given):
        raise error(
            ValueError, f"s must hold one length for each of the axes {given}, got {lengths}."
        )
    found = tuple(as_axis(axis, x.ndim, "axes entry") for axis in given)
    if len(set(found)) != len(found):
        raise error(ValueError, f"axes {given} names an axis twice; each may stand once.")
    return _checked(kind, x, lengths, "s", found, norm)


def _default_lengths(kind: Kind, x: Array, name: str, axes: Axes) -> Shape:
    check_not_empty(x.shape, axes, "x", "a transform")
    *others, last = (x.shape[axis] for axis in axes)
    if kind == "irfft" and last == 1:
        raise error(
            ValueError,
            f"x of shape {x.shape} has one bin along axis {axes[-1]}, so the default length, "
            f"2 * (bins - 1), is 0. Pass {name}.",
        )
    return (*others, 2 * (last - 1) if kind == "irfft" else last)


def _checked(kind: Kind, x: Array, given: Shape | None, name: str, axes: Axes, norm: str) -> Array:
    power = _NORM_POWERS[as_option(norm, "norm", tuple(_NORM_POWERS))]
    if kind == "rfft":
        assert_real(x, "x", "half of a complex signal's spectrum does not determine it")
    lengths = given or _default_lengths(kind, x, name, axes)
    if not is_static(*lengths):
        raise error(
            ValueError,
            f"XLA needs a static length along each transformed axis, got {lengths}. Pass a static "
            f"{name}; the other axes may be symbolic.",
        )
    batch = tuple(axis for axis in range(x.ndim) if axis not in axes)
    check_result_size([*(x.shape[axis] for axis in batch), *lengths])
    return over_batch_shards(
        _transform, batch, x, kind=kind, lengths=lengths, axes=axes, power=power
    )


@compiled
def _transform(x: Array, *, kind: Kind, lengths: Shape, axes: Axes, power: float) -> Array:
    rank, dtype, inverse = len(axes), float_dtype(x.dtype), kind in ("ifft", "irfft")
    last = range(-rank, 0)
    x = jnp.moveaxis(cast(x, dtype), axes, last)
    if kind == "rfft":
        y = real_dft(resized(widen(x), lengths), rank)
    elif kind == "irfft":
        half = resized(x, (*lengths[:-1], lengths[-1] // 2 + 1))
        y = inverse_real_dft(cast(half, complex_dtype(dtype)), lengths)
    else:
        y = complex_dft(cast(resized(x, lengths), complex_dtype(dtype)), rank, inverse=inverse)
    y = jnp.moveaxis(scaled(y, math.prod(lengths) ** (power if inverse else -power)), last, axes)
    return cast(y, real_dtype(dtype)) if kind == "irfft" else y
