"""The norm over axes, with the one gradient rule that all of this family share."""

import math

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import as_number
from jaxops._core.axes import Axes, check_not_empty, reduced_shape
from jaxops._core.dtypes import cast, real_dtype
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape
from jaxops._numerics.extremes import attains, reduce_by, share_among
from jaxops._numerics.norms import norm_by, norm_slope


def as_order(p: float, shape: Shape, axes: Axes, name: str) -> float:
    """The order of a norm over `axes` of `shape`."""
    p = as_number(p, "p")
    if p == -math.inf:
        check_not_empty(shape, axes, name, "the norm of order p=-inf")
    return p


def norm_over(x: Array, p: float, axes: Axes) -> Array:
    """The p-norm over axes, which stay with size 1."""
    if 0 in x.shape:
        return jnp.zeros(reduced_shape(x.shape, axes, True), real_dtype(x.dtype))
    return _norm(x, p=p, axes=axes)


def _norm_backward(g: Array, norm: Array, x: Array, *, p: float, axes: Axes) -> tuple[Array | None]:
    if p == 0:
        return (None,)
    if math.isinf(p):
        g, p = share_among(g, attains(jnp.abs(x), norm), axes), 1.0
    return (norm_slope(x, norm, p) * cast(g, x.dtype),)


@gradient_rule(_norm_backward)
def _norm(x: Array, *, p: float, axes: Axes) -> Array:
    if math.isinf(p):
        return norm_by(lambda term, kind: reduce_by(kind, term(x), axes), p)
    # Any NaN reaches the sum of powers, so the maximum needs no pass of its own to find one.
    return norm_by(lambda term, kind: getattr(jnp, kind)(term(x), axes, keepdims=True), p)
