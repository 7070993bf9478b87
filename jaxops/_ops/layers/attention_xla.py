"""Attention and its gradients in XLA, for one block of queries at a time.

A block has the scores of all its keys, and the backward pass computes them again. So memory grows
with the length, and not with its square. Inside a block, arrays have the axes (batch, group, head
within it, query, ...), or (batch, group, key, ...).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype, cast, widen
from jaxops._core.scalars import number_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static, with_size
from jaxops._numerics.extremes import exp_minus_max
from jaxops._numerics.ranges import all_in_batch
from jaxops._numerics.replication import sum_to_shape
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.layers.dropout import drop
from jaxops._steps.softmax import softmax, softmax_vjp

# The most scores in a block, for a CPU's cache and for an accelerator. It has at least a few rows.
_IN_CACHE, _ON_DEVICE, _MIN_QUERIES = 2**20, 2**26, 32
# With dropout the blocks decide the draws, so they are the same on every platform.
_WITH_DROPOUT = 2**22
# With so few scores, the careful products cost less than compiling both kinds.
_FEW_SCORES = 2**14
_QUERY_AXIS = 3


class Operands(NamedTuple):
    """Arrays as the op takes them, with four axes. `seed` is the data of dropout's key."""

    q: Any
    k: Any
    v: Any
    mask: Any = None
    seed: Any = None


class Attention(NamedTuple):
    """All that is static. `generator` names the kind of dropout's key."""

    is_causal: bool
    scale: float | None
    precision: str
    dropout: float = 0.0
    generator: Any = None


class Statistics(NamedTuple):
    """Each query's largest score, and its sum of `exp(score - largest)`: (batch, heads, length)."""

    maxima: Any
    totals: Any


class _Block:
    """Some queries and all keys. If `is_careful`, what a query cannot see need not be finite."""

    def __init__(self, x: Operands, rows: Array, how: Attention, is_careful: bool) -> None:
        self.x, self.rows, self.how, self.is_careful = x, rows, how, is_careful
        scores = self.dots(x.q, x.k)
        self.scale = how.scale
        if how.scale is None:
            self.scale = lax.rsqrt(number_like(jax.core.max_dim(x.q.shape[-1], 1), scores))
        scores, visible = scores * self.scale, x.mask
        if x.mask is not None and x.mask.dtype != bool:
            scores, visible = scores + cast(x.mask, scores.dtype), x.mask != -jnp.inf
        if how.is_causal:
            keys = lax.iota(np.int32, scores.shape[-1])
            causal = jnp.expand_dims(keys[None] <= rows[:, None], (0, 1, 2))
            visible = causal if visible is None else visible & causal
        self.visible = visible
        self.scores = self.shown(scores, -jnp.inf)
        self.weights = softmax(self.scores, axis=4, log=False)

    def shown(self, x: Array, hidden: float = 0) -> Array:
        return x if self.visible is None else jnp.where(self.visible, x, hidden)

    def dropped(self, x: Array) -> Array:
        if self.x.seed is None:
            return x
        key = jax.random.wrap_key_data(self.x.seed, impl=self.how.generator)
        return drop(x, jax.random.fold_in(key, self.rows[0]), self.how.dropout, x.shape)

    def _product(self, equation: str, a: Array, b: Array) -> Array:
        wide = accumulation_dtype(b.dtype)
        return jnp.einsum(
            equation, cast(a, b.dtype), b, precision=self.how.precision, preferred_element_type=wide
        )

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
        found = self._product(equation, weights, x)
        if not self.is_careful:
            return found
        visible = jnp.broadcast_to(self.visible, weights.shape)
        reached = self._product(equation, visible, cast(~jnp.isfinite(x), np.float32)) > 0
        clean = self._product(equation, weights, _finite_part(x))
        return jnp.where(reached, lax.stop_gradient(found), clean)


def _finite_part(x: Array) -> Array:
    return jnp.where(jnp.isfinite(x), x, 0)


def _by_group(x: Array, groups: Size) -> Array:
    """Split axis 1, which holds the heads or has size 1, into (group, head within the group)."""
    groups = 1 if x.shape[1] == 1 else groups
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def _by_position(x: Array) -> Array:
    """From the axes of a block's queries to those of the op."""
    return lax.collapse(x, 1, 3).swapaxes(1, 2)


def _over_blocks(
    function: Callable[..., Any], x: Operands, others: list[Array], how: Attention, in_cache: bool
) -> Any:
    """Call `function(block, *others)`, where `others` have a row for each query, as `x.q` has.

    It returns a pytree with a row for each query, which is joined, and one that is summed.
    """
    length, groups = x.q.shape[1], x.k.shape[2]
    per_query = math.prod(filter(is_static, (x.q.shape[0], x.q.shape[2], x.k.shape[1])))
    limit = _WITH_DROPOUT if how.dropout else _IN_CACHE if in_cache else _ON_DEVICE
    size = max(limit // (per_query if is_static(x.k.shape[1]) else 2**12 * per_query), _MIN_QUERIES)
    count = -(-length // size)
    size = -(-length // count) if is_static(length) else size
    q, *others = (_by_group(a.swapaxes(1, 2), groups) for a in (x.q, *others))
    mask = None if x.mask is None else _by_group(x.mask, groups)
    x = Operands(q, x.k.swapaxes(1, 2), x.v.swapaxes(1, 2), mask, x.seed)

    def run(x: Operands, others: list[Array], is_careful: bool) -> Any:
        if count == 1:
            return function(_Block(x, lax.iota(np.int32, length), how, is_careful), *others)
        has_rows = x.mask is not None and x.mask.shape[_QUERY_AXIS] != 1

        def of_block(start: Array, q: Array, mask: Array | None, others: list[Array]) -> Any:
            own, rows = x._replace(q=q, mask=mask if has_rows else x.mask), lax.iota(np.int32, size)
            block = _Block(own, start + rows, how, is_careful)
            if is_careful:  # The rows that fill the last block see nothing.
                block.visible &= jnp.expand_dims(
                    block.rows < number_like(length, rows), (0, 1, 2, 4)
                )
            return function(block, *others)

        def advance(sums: Any, item: Any) -> Any:
            rows, terms = jax.checkpoint(of_block)(*item)
            return jax.tree.map(jnp.add, sums, terms), rows

        starts = lax.iota(np.int32, count) * size
        split = functools.partial(_in_blocks, count=count, size=size)
        items = starts, *jax.tree.map(split, (x.q, x.mask if has_rows else None, others))
        types = jax.eval_shape(of_block, *jax.tree.map(lambda a: a[0], items))[1]
        zeros = vary_like(jax.tree.map(lambda t: jnp.zeros(t.shape, t.dtype), types), x)
        sums, rows = lax.scan(advance, zeros, items)
        return jax.tree.map(functools.partial(_joined, length=length), rows), sums

    hides = how.is_causal or mask is not None
    if not hides or (is_static(length) and per_query * length <= _FEW_SCORES):
        return run(x, others, hides)
    is_finite = jnp.stack([jnp.isfinite(a).all() for a in (*x[:3], *others)])
    branches = (functools.partial(run, is_careful=flag) for flag in (False, True))
    return lax.cond(all_in_batch(is_finite), *branches, x, others)


def _in_blocks(x: Array, count: Size, size: int) -> Array:
    margins = with_size(((0, 0),) * x.ndim, _QUERY_AXIS, (0, count * size - x.shape[_QUERY_AXIS]))
    x = jnp.pad(x, margins).reshape(
        *x.shape[:_QUERY_AXIS], count, size, *x.shape[_QUERY_AXIS + 1 :]
    )
    return jnp.moveaxis(x, _QUERY_AXIS, 0)


def _joined(x: Array, length: Size) -> Array:
    x = lax.collapse(jnp.moveaxis(x, 0, _QUERY_AXIS), _QUERY_AXIS, _QUERY_AXIS + 2)
    return lax.slice_in_dim(x, 0, length, axis=_QUERY_AXIS)


def attend(x: Operands, *, how: Attention, in_cache: bool) -> tuple[Array, Statistics]:
    """The result and the statistics, which XLA drops unless a kernel reads them."""

    def of_block(block: _Block) -> Any:
        scores = block_fma(block.scores)
        maxima = scores.max(4, keepdims=True)
        statistics = maxima[..., 0], exp_minus_max(scores, maxima).sum(4)
        return (block.mix(block.dropped(block.weights), block.x.v), statistics), None

    result, statistics = _over_blocks(of_block, x, [], how, in_cache)[0]
    return _by_position(result), Statistics(*(lax.collapse(a, 1, 3) for a in statistics))


def attend_vjp(
    x: Operands, g: Array, *_: Any, how: Attention, by_mask: bool, in_cache: bool
) -> Any:
    """The gradients of the queries, the keys, the values and, if `by_mask`, the mask."""
    has_rows = by_mask and x.mask.shape[2] != 1

    def of_block(block: _Block, g: Array) -> Any:
        q, k, v, mask, _ = block.x
        weights = block.shown(block.weights)
        d_weights = block.dropped(block.shown(block.dots(g, v)))
        d_scores = block.shown(softmax_vjp(d_weights, weights, axis=4, log=False))
        dq, dk = (block.mix(d_scores, other) * block.scale for other in (k, q))
        d_mask = sum_to_shape(d_scores, mask.shape) if by_mask else None
        dv = block.mix(block.dropped(weights), g)
        return (dq, d_mask if has_rows else None), (dk, dv, None if has_rows else d_mask)

    (dq, by_rows), (dk, dv, summed) = _over_blocks(of_block, x, [cast(g, x.v.dtype)], how, in_cache)
    d_mask = widen((by_rows if has_rows else summed).reshape(x.mask.shape)) if by_mask else None
    return _by_position(dq), dk.swapaxes(1, 2), dv.swapaxes(1, 2), d_mask
