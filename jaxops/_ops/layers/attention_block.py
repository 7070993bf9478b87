"""The scores and weights of one block of queries, in XLA.

Arrays have the axes (batch, group, head within it, query, ...), or (batch, group, key, ...).
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.scalars import number_like
from jaxops._ops.layers.attention_operands import Attention, Operands
from jaxops._ops.layers.attention_products import Products, dots, mix
from jaxops._ops.layers.dropout import drop
from jaxops._steps.softmax import softmax

QUERY_AXIS, KEY_AXIS = 3, 4


def along_keys(step: Callable[..., Array], *arrays: Array) -> Array:
    """`softmax` or its VJP, on no more axes than the op's query has.

    Two `vmap`s would otherwise reach the rank at which sums crash; see `workarounds.unfused`.
    """
    shape = arrays[0].shape
    merged = [lax.collapse(a, 0 if shape[0] == 1 else 1, QUERY_AXIS) for a in arrays]
    return step(*merged, axis=merged[0].ndim - 1, log=False).reshape(shape)


class Block:
    """Some queries and all keys.

    Args:
        x: The block's own queries, seeds and rows of the mask, and the other operands whole.
        rows: The position of each query in its sequence.
        how: The options.
        is_careful: Whether the operands may hold NaN or infinity where a query cannot see it.
    """

    def __init__(self, x: Operands, rows: Array, how: Attention, is_careful: bool) -> None:
        self.x, self.rows, self.how = x, rows, how
        self.products = Products(how.precision, is_careful)
        bias, visible = None, x.mask
        if x.mask is not None and x.mask.dtype != bool:
            bias = cast(x.mask, accumulation_dtype(x.k.dtype))
            visible = bias != -jnp.inf
        if how.is_causal:
            keys = lax.iota(np.int32, x.k.shape[2])
            causal = jnp.expand_dims(keys[None] <= rows[:, None], (0, 1, 2))
            visible = causal if visible is None else visible & causal
        self.visible = visible
        scores = self.dots(x.q, x.k)
        self.scale: Any = how.scale
        if how.scale is None:
            self.scale = lax.rsqrt(number_like(jax.core.max_dim(x.q.shape[-1], 1), scores))
        scores = scores * self.scale if bias is None else scores * self.scale + bias
        self.scores = self.shown(scores, -jnp.inf)
        self.weights = along_keys(softmax, self.scores)

    def shown(self, x: Array, hidden: float = 0) -> Array:
        """A value for each query and key, with `hidden` where the one cannot see the other."""
        return x if self.visible is None else jnp.where(self.visible, x, hidden)

    def dropped(self, x: Array) -> Array:
        """The same after dropout. Each query has its own random key, so blocks change no draw."""
        if self.x.seed is None:
            return x
        keys = jax.random.wrap_key_data(self.x.seed[0, 0, 0], impl="threefry2x32")

        def of_query(key: Array, x: Array) -> Array:
            return drop(x, key, self.how.dropout, x.shape)

        return jax.vmap(of_query, (0, QUERY_AXIS), QUERY_AXIS)(keys, x)

    def dots(self, of_queries: Array, of_keys: Array) -> Array:
        """`attention_products.dots` for this block's pairs."""
        return dots(of_queries, of_keys, self.visible, self.products)

    def mix(self, weights: Array, x: Array) -> Array:
        """`attention_products.mix` for this block's pairs."""
        return mix(weights, x, self.visible, self.products)
