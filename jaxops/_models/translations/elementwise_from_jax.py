"""Elementwise ops that public ops cannot express, for which JAX's own functions stand in."""

import jax.numpy as jnp
from jax import Array, lax

import jaxops
from jaxops._core.dtypes import common_dtype, widen
from jaxops._models.detached import Detached
from jaxops._models.operands import Tensor
from jaxops._models.registry import translates


def _alike(x: Tensor, y: Tensor) -> list[Array]:
    arrays = jaxops.broadcast_tensors([x, y])
    return [jaxops.cast(array, common_dtype(*arrays)) for array in arrays]


@translates("bitwise_left_shift", ignores=["is_arithmetic"])
def left_shift(x: Tensor, y: Tensor) -> Array:
    """A shift that is negative or too long gives 0."""
    return lax.shift_left(*_alike(x, y))


@translates("bitwise_right_shift")
def right_shift(x: Tensor, y: Tensor, *, is_arithmetic: bool) -> Array:
    """An arithmetic shift fills with the sign."""
    if is_arithmetic and x.dtype.kind == "i":
        return lax.shift_right_arithmetic(*_alike(x, y))
    return lax.shift_right_logical(*_alike(x, y))


@translates("copysign")
def copysign(x: Tensor, y: Detached) -> Array:
    """The size of `x` with the sign of `y`. Integers stay integers."""
    x, y = _alike(x, y)
    size = jaxops.abs(x)
    return jaxops.where(jnp.signbit(y), jaxops.neg(size), size)


@translates("nextafter")
def nextafter(x: Detached, y: Detached) -> Array:
    """The float next to `x` in the direction of `y`."""
    return lax.nextafter(*_alike(x, y))


@translates("gammaincc")
def gammaincc(x: Detached, y: Tensor) -> Array:
    """The regularised upper incomplete gamma function."""
    x, y = _alike(x, y)
    return jaxops.cast(lax.igammac(widen(x), widen(y)), x.dtype)


@translates("polygamma")
def polygamma(x: Tensor, *, n: int) -> Array:
    """The nth derivative of `digamma`."""
    wide = widen(jaxops.assign(x))
    return jaxops.cast(lax.polygamma(jaxops.full_like(wide, n), wide), x.dtype)
