"""Elementwise arithmetic on broadcast operands."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType, accumulation_dtype, cast, is_complex, is_inexact
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape
from jaxops._core.staging import kernel
from jaxops._kernels.replication import replicate


def exact_divide(x: Array, y: Array) -> Array:
    """`x / y`, correctly rounded. Not for a cotangent `x`: it does not look linear to JAX.

    XLA turns division by a broadcast value into multiplication by its reciprocal, after which
    41 / 41 is not 1 and 3e38 / 3e38 is 0. Making the divisor depend on `x` prevents that.
    """
    return x / jnp.where(jnp.isnan(x), lax.stop_gradient(x), y)


def _quotient_backward(g: Array, quotient: Array, x: Array, y: Array) -> tuple[Array, Array]:
    # JAX's own rule forms 1 / y**2, which overflows long before the gradient does.
    # The minus sign between the two divisions keeps XLA from merging them into that form.
    return g / y, -(g * quotient) / y


@gradient_rule(_quotient_backward)
def quotient(x: Array, y: Array) -> Array:
    """`x / y` for operands of one shape."""
    return exact_divide(x, y)


def _rounded_quotient(x: Array, y: Array, mode: str) -> Array:
    x, y = lax.stop_gradient((x, y))
    if mode == "floor":
        return jnp.floor_divide(x, y)
    return jnp.trunc(exact_divide(x, y)) if is_inexact(x.dtype) else lax.div(x, y)


_BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": jnp.add,
    "subtract": jnp.subtract,
    "multiply": jnp.multiply,
    "divide": quotient,
    "maximum": jnp.maximum,
    "minimum": jnp.minimum,
    "floor": lambda x, y: _rounded_quotient(x, y, "floor"),
    "trunc": lambda x, y: _rounded_quotient(x, y, "trunc"),
}


@kernel
def binary(
    x: Array, y: Array, alpha: Array | None, *, kind: str, shape: Shape, dtype: DType
) -> Array:
    """`x` combined with `alpha * y`."""
    wide = accumulation_dtype(dtype) if is_inexact(dtype) else dtype
    # A Python scalar may not fit a half type though the result does; but ties need equal rounding.
    first = dtype if kind in ("maximum", "minimum") else wide
    x, y = (replicate(cast(cast(a, first), wide), shape=shape) for a in (x, y))
    if alpha is not None:
        y = y * replicate(cast(alpha, y.dtype), shape=shape)
    return cast(_BINARY[kind](x, y), dtype)


@kernel
def select(condition: Array, x: Array, y: Array, *, shape: Shape, dtype: DType) -> Array:
    """`x` where the condition holds, else `y`."""
    x, y = (replicate(cast(a, dtype), shape=shape) for a in (x, y))
    return jnp.where(jnp.broadcast_to(condition, shape), x, y)


def squared_magnitude(x: Array) -> Array:
    """|x|**2, smooth at 0."""
    return x.real * x.real + x.imag * x.imag if is_complex(x.dtype) else x * x


def truncated_or_exact_mean(total: Array, count: Array) -> Array:
    """`total / count`, truncated toward zero for integers; 0 items count as 1."""
    count = jnp.broadcast_to(cast(jnp.maximum(count, 1), total.dtype), total.shape)
    return quotient(total, count) if is_inexact(total.dtype) else lax.div(total, count)
