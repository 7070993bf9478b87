"""Products that overflow or underflow only if the result itself does."""

from __future__ import annotations

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_array
from jaxops._core.axes import Axes
from jaxops._core.dtype_arguments import as_target_dtype
from jaxops._core.dtypes import DType, cast, is_inexact, widen
from jaxops._core.errors import op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import is_static
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics.products import grouped_product
from jaxops._numerics.ranges import exponent_of, times_power_of_two, with_fallback
from jaxops._ops.reductions.body import masked, reduce_over


@op
@refusing_overflow
def prod(
    x: ArrayLike,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    dtype: DTypeLike | None = None,
    name: str | None = None,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The product over axes; 1 over no elements. The gradient is right at zero factors.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to reduce; None or [] means all.
        keepdim: Static. Whether reduced axes stay, with size 1.
        dtype: Static. If given, `x` is cast to it first.
        where: A boolean mask that broadcasts to `x`. What it hides, NaN included, reaches
            neither value nor gradient.

    Returns:
        The shape of `x` without the reduced axes, in `dtype` or that of `x`.

    Examples:
        >>> jax.grad(jaxops.prod)(jnp.array([2.0, 0.0, 3.0])).tolist()
        [0.0, 6.0, 0.0]
    """
    x = as_array(x, "x")
    target = x.dtype if dtype is None else as_target_dtype(dtype, x)
    return reduce_over(_prod, x, axis, keepdim, where, allows_fma=True, dtype=target)


def _prod(x: Array, mask: Array | None, *, axes: Axes, dtype: DType) -> Array:
    factors = masked(widen(cast(x, dtype)), mask, 1)
    if not is_inexact(dtype) or 0 in x.shape:
        return cast(factors.prod(axes, keepdims=True), dtype)
    return cast(_product(factors, axes=axes), dtype)


class _ScaledFloat(NamedTuple):
    """`mantissa * 2**exponent`, times some zeros and infinities that are only counted."""

    mantissa: Array
    exponent: Array
    zeros: Array
    infinities: Array

    @classmethod
    def of(cls, x: Array) -> _ScaledFloat:
        exponent, is_zero, is_infinite = exponent_of(x), x == 0, jnp.isinf(x)
        signs = cast(jnp.copysign(jnp.ones_like(x.real), x.real), x.dtype)
        mantissa = jnp.where(is_zero | is_infinite, signs, times_power_of_two(x, -exponent))
        return cls(
            mantissa, exponent, cast(is_zero, exponent.dtype), cast(is_infinite, exponent.dtype)
        )

    def product(self, axes: Axes) -> _ScaledFloat:
        def times(a: Any, b: Any) -> tuple[Array, Array]:
            mantissa = a[0] * b[0]
            is_low = jnp.abs(mantissa) < 0.5
            exponent = jnp.clip(a[1] + b[1] - is_low.astype(jnp.int32), -(2**29), 2**29)
            return jnp.where(is_low, 2 * mantissa, mantissa), exponent

        one = vary_like((jnp.ones((), self.mantissa.dtype), jnp.int32(0)), self)
        parts = (
            *lax.reduce(self[:2], one, times, axes),
            *(n.sum(axes, jnp.int32) for n in self[2:]),
        )
        return _ScaledFloat(*(jnp.expand_dims(part, axes) for part in parts))

    def without(self, factor: _ScaledFloat) -> _ScaledFloat:
        return _ScaledFloat(
            self.mantissa / factor.mantissa, *map(operator.sub, self[1:], factor[1:])
        )

    def value(self) -> Array:
        extreme = jnp.where(self.infinities > 0, self.mantissa * jnp.inf, self.mantissa)
        finite = times_power_of_two(self.mantissa, self.exponent)
        return jnp.where(
            self.zeros > 0, extreme * 0, jnp.where(self.infinities > 0, extreme, finite)
        )


def _fast_product(x: Array, axes: Axes) -> tuple[Array, Array]:
    """The plain product, and where it is valid.

    A partial product that overflows or underflows never comes back into range, so a finite,
    non-zero result is valid.
    """
    product = x.prod(axes, keepdims=True)
    return product, jnp.isfinite(product) & (product != 0)


def _product_of_others(x: Array, axes: Axes) -> Array:
    """For each factor, the product of the others."""

    def guarded() -> Array:
        factors = _ScaledFloat.of(x)
        return factors.product(axes).without(factors).value()

    product, in_range = _fast_product(x, axes)
    return with_fallback(in_range, lambda: product / x, guarded)


def _differentiable_product_of_others(x: Array, axes: Axes) -> Array:
    """For each factor, the product of the others, with derivatives that are right at zeros."""

    def product(x: Array) -> Array:
        if is_static(*(x.shape[axis] for axis in axes)):
            return x.prod(axes, keepdims=True)
        return grouped_product(  # JAX's own rule halves the axis, which needs its size.
            x,
            None,
            lambda values, _: values.prod(axes, keepdims=True),
            lambda values, _: values.sum(axes, keepdims=True),
            lambda values, _: values,
        )

    result, pullback = jax.vjp(product, x)
    return pullback(jnp.ones_like(result))[0]


def _product_backward(g: Array, _: Array, x: Array, *, axes: Axes) -> tuple[Array]:
    plain, guarded = (
        functools.partial(form, axes=axes)
        for form in (_differentiable_product_of_others, _product_of_others)
    )
    return (g * with_derivative_of(plain, guarded, x),)


@gradient_rule(_product_backward)
def _product(x: Array, *, axes: Axes) -> Array:
    product, in_range = _fast_product(x, axes)
    return with_fallback(
        in_range, lambda: product, lambda: _ScaledFloat.of(x).product(axes).value()
    )
