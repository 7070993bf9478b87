"""The scores and weights of one block of queries, in XLA.

Arrays have the axes (batch, group, head within it, query, ...), or (batch, group, key, ...).
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.scalars import number_like
from jaxops._ops.layers.attention_operands import Attention, Operands
from jaxops._ops.layers.dropout import drop
from jaxops._steps.softmax import softmax

QUERY_AXIS, KEY_AXIS = 3, 4


class Block:
    """Some queries and all keys.

    Args:
        x: The block's own queries and rows of the mask, and the other operands whole.
        rows: The position of each query in its sequence.
        how: The options.
        is_careful: Whether to allow for NaN and infinity in what a query cannot see. A plain
            product would multiply those by a weight of 0, and give NaN.
    """

    def __init__(self, x: Operands, rows: Array, how: Attention, is_careful: bool) -> None:
        self.x, self.rows, self.how, self.is_careful = x, rows, how, is_careful
        scores = self.dots(x.q, x.k)
        self.scale: Any = how.scale
        if how.scale is None:
            self.scale = lax.rsqrt(number_like(jax.core.max_dim(x.q.shape[-1], 1), scores))
        scores, visible = scores * self.scale, x.mask
        if x.mask is not None and x.mask.dtype != bool:
            bias = cast(x.mask, scores.dtype)
            scores, visible = scores + bias, bias != -jnp.inf
        if how.is_causal:
            keys = lax.iota(np.int32, scores.shape[KEY_AXIS])
            causal = jnp.expand_dims(keys[None] <= rows[:, None], (0, 1, 2))
            visible = causal if visible is None else visible & causal
        self.visible = visible
        self.scores = self.shown(scores, -jnp.inf)
        self.weights = softmax(self.scores, axis=KEY_AXIS, log=False)

    def shown(self, x: Array, hidden: float = 0) -> Array:
        """A value for each query and key, with `hidden` where the one cannot see the other."""
        return x if self.visible is None else jnp.where(self.visible, x, hidden)

    def dropped(self, x: Array) -> Array:
        """The same after dropout. Each query has its own random key, so blocks change no draw."""
        if self.x.seed is None:
            return x
        key = jax.random.wrap_key_data(self.x.seed, impl=self.how.generator)

        def of_query(row: Array, x: Array) -> Array:
            return drop(x, jax.random.fold_in(key, row), self.how.dropout, x.shape)

        return jax.vmap(of_query, (0, QUERY_AXIS), QUERY_AXIS)(self.rows, x)

    def dots(self, of_queries: Array, of_keys: Array) -> Array:
        """The product of each query's row with each key's."""
        multiply = functools.partial(self._product, "bghqd,bgkd->bghqk")
        found = multiply(of_queries, of_keys)
        if not self.is_careful:
            return found
        # The derivative goes through finite numbers alone, since a hidden pair multiplies by 0.
        clean = multiply(_finite_part(of_queries), _finite_part(of_keys))
        return jnp.where(jnp.isfinite(found), clean, lax.stop_gradient(found))

    def mix(self, weights: Array, x: Array) -> Array:
        """Weighted sums of the rows of `x`: for each query those of keys, or the reverse."""
        equation = "bghqk,bgkd->bghqd" if x.ndim == 4 else "bghqk,bghqd->bgkd"
        multiply = functools.partial(self._product, equation)
        if not self.is_careful:
            return multiply(weights, x)
        # Terms that are not finite are counted instead. Their sum is NaN, unless the visible ones
        # are all infinite and of one sign.
        visible = jnp.broadcast_to(self.visible, weights.shape)
        count = multiply(visible, cast(~jnp.isfinite(x), x.dtype))
        signs = jnp.sign(weights), jnp.where(jnp.isinf(x), jnp.sign(x), 0)
        balance = multiply(*lax.stop_gradient(signs))
        not_finite = jnp.where(jnp.abs(balance) == count, balance * jnp.inf, jnp.nan)
        return multiply(weights, _finite_part(x)) + jnp.where(count > 0, not_finite, 0)

    def _product(self, equation: str, a: Array, b: Array) -> Array:
        wide = accumulation_dtype(b.dtype)
        return jnp.einsum(
            equation, cast(a, b.dtype), b, precision=self.how.precision, preferred_element_type=wide
        )


def _finite_part(x: Array) -> Array:
    return jnp.where(jnp.isfinite(x), x, 0)
