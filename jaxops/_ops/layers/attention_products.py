"""The matrix products of attention, in which a hidden pair of a query and a key takes no part.

A plain product would multiply a hidden NaN or infinity by a weight of 0, and give NaN. The
derivatives of `dots` and `mix` are again `dots` and `mix`, so tangents and cotangents of every
order are hidden as the operands are.

Arrays have the axes of `attention_block.py`. `visible` is a mask that broadcasts to the scores, or
None if nothing is hidden.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.rules import gradient_rule
from jaxops._numerics.ranges import all_in_batch


class Products(NamedTuple):
    """How to multiply.

    Attributes:
        precision: JAX's name for that of the products.
        is_careful: Whether to allow for rows that are not finite. None looks at them at run time.
    """

    precision: str
    is_careful: bool | None

    @property
    def of_derivatives(self) -> "Products":
        """The same for tangents and cotangents, which need not be finite where the operands are."""
        return self._replace(is_careful=self.is_careful or None)


def dots(of_queries: Array, of_keys: Array, visible: Array | None, how: Products) -> Array:
    """The product of each query's row with each key's, and 0 for a hidden pair."""
    if visible is None:
        return _plain_dots(of_queries, of_keys, how)
    return _visible_dots(of_queries, of_keys, visible, how=how)


def mix(weights: Array, x: Array, visible: Array | None, how: Products) -> Array:
    """Weighted sums of the rows of `x`: for each query those of keys, or the reverse.

    The weight of a hidden pair must be 0.
    """
    if visible is None:
        return _plain_mix(weights, x, how)
    return _visible_mix(weights, x, visible, how=how)


def _product(equation: str, a: Array, b: Array, how: Products) -> Array:
    wide = accumulation_dtype(b.dtype)
    return jnp.einsum(
        equation, cast(a, b.dtype), b, precision=how.precision, preferred_element_type=wide
    )


def _plain_dots(of_queries: Array, of_keys: Array, how: Products) -> Array:
    return _product("bghqd,bgkd->bghqk", of_queries, of_keys, how)


def _plain_mix(weights: Array, x: Array, how: Products) -> Array:
    return _product("bghqk,bgkd->bghqd" if x.ndim == 4 else "bghqk,bghqd->bgkd", weights, x, how)


def _careful_mix(weights: Array, x: Array, visible: Array, how: Products) -> Array:
    # Terms that are not finite are counted instead. Their sum is NaN, unless the visible ones are
    # all infinite and of one sign.
    multiply, is_finite = functools.partial(_plain_mix, how=how), jnp.isfinite(x)
    count = multiply(jnp.broadcast_to(visible, weights.shape), cast(~is_finite, x.dtype))
    balance = multiply(jnp.sign(weights), jnp.where(jnp.isinf(x), jnp.sign(x), 0))
    not_finite = jnp.where(jnp.abs(balance) == count, balance * jnp.inf, jnp.nan)
    return multiply(weights, jnp.where(is_finite, x, 0)) + jnp.where(count > 0, not_finite, 0)


def _dots_backward(
    g: Array, _: Array, of_queries: Array, of_keys: Array, visible: Array, *, how: Products
) -> Any:
    g, how = jnp.where(visible, g, 0), how.of_derivatives
    by_queries, by_keys = (mix(g, other, visible, how) for other in (of_keys, of_queries))
    return cast(by_queries, of_queries.dtype), cast(by_keys, of_keys.dtype), None


@gradient_rule(_dots_backward)
def _visible_dots(of_queries: Array, of_keys: Array, visible: Array, *, how: Products) -> Array:
    return jnp.where(visible, _plain_dots(of_queries, of_keys, how), 0)


def _mix_backward(
    g: Array, _: Array, weights: Array, x: Array, visible: Array, *, how: Products
) -> Any:
    how, (of_queries, of_keys) = how.of_derivatives, (g, x) if x.ndim == 4 else (x, g)
    by_weights, by_x = dots(of_queries, of_keys, visible, how), mix(weights, g, visible, how)
    return cast(by_weights, weights.dtype), cast(by_x, x.dtype), None


@gradient_rule(_mix_backward)
def _visible_mix(weights: Array, x: Array, visible: Array, *, how: Products) -> Array:
    plain = functools.partial(_plain_mix, weights, x, how)
    careful = functools.partial(_careful_mix, weights, x, visible, how)
    if how.is_careful is None:
        return lax.cond(all_in_batch(jnp.isfinite(x)), plain, careful)
    return careful() if how.is_careful else plain()
