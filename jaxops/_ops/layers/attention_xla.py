"""Attention and its gradients in XLA, for one block of queries at a time.

A block has the scores of all its keys, and the backward pass computes them again. So memory grows
with the length, and not with its square.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.dtypes import cast, widen
from jaxops._core.scalars import number_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static, with_size
from jaxops._numerics.extremes import exp_minus_max
from jaxops._numerics.ranges import all_in_batch
from jaxops._numerics.replication import sum_to_shape
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.layers.attention_block import KEY_AXIS, QUERY_AXIS, Block, along_keys
from jaxops._ops.layers.attention_operands import Attention, Operands, Statistics
from jaxops._steps.softmax import softmax_vjp

# The most scores in a block, for a CPU's cache and for an accelerator. It has at least a few rows.
IN_CACHE, ON_DEVICE, MIN_QUERIES = 2**20, 2**26, 32
# With so few scores, the careful products cost less than compiling both kinds.
FEW_SCORES = 2**14
# What a symbolic number of keys is taken to be.
_LIKELY_KEYS = 2**12


def _by_group(x: Array, groups: Size) -> Array:
    """Split axis 1, which holds the heads or has size 1, into (group, head within the group)."""
    groups = 1 if x.shape[1] == 1 else groups
    return x.reshape(x.shape[0], groups, x.shape[1] // groups, *x.shape[2:])


def _by_position(x: Array) -> Array:
    """From the axes of a block's queries to those of the op."""
    return lax.collapse(x, 1, 3).swapaxes(1, 2)


def _blocks_for(x: Operands, limit: int) -> tuple[Size, int]:
    """How many blocks there are, and how many queries each has, for about `limit` scores."""
    (batch, length, heads, _), keys = x.q.shape, x.k.shape[1]
    sizes = batch, heads, keys if is_static(keys) else _LIKELY_KEYS
    size = max(limit // math.prod(filter(is_static, sizes)), MIN_QUERIES)
    count = -(-length // size)
    return count, -(-length // count) if is_static(length) else size


def _over_blocks(
    function: Callable[..., Any],
    x: Operands,
    others: list[Array],
    how: Attention,
    *,
    in_cache: bool,
    items: int,
) -> Any:
    """Call `function(block, *others)`, where `others` have a row for each query, as `x.q` has.

    It returns a pytree with a row for each query, which is joined, and one that is summed.
    """
    length, groups = x.q.shape[1], x.k.shape[2]
    count, size = _blocks_for(x, (IN_CACHE if in_cache else ON_DEVICE) // items)
    scores = math.prod(filter(is_static, (*x.q.shape[:3], x.k.shape[1])))
    if in_cache:  # A CPU multiplies in float32 anyway, so the weights need not be rounded.
        x = x._replace(q=widen(x.q), k=widen(x.k), v=widen(x.v))
        others = list(map(widen, others))
    q, *others = (_by_group(a.swapaxes(1, 2), groups) for a in (x.q, *others))
    mask = None if x.mask is None else _by_group(x.mask, groups)
    seed = None if x.seed is None else x.seed[None, None, None]
    x = Operands(q, x.k.swapaxes(1, 2), x.v.swapaxes(1, 2), mask, seed)

    def run(x: Operands, others: list[Array], is_careful: bool) -> Any:
        if count == 1:
            return function(Block(x, lax.iota(np.int32, length), how, is_careful), *others)
        has_rows = x.mask is not None and x.mask.shape[QUERY_AXIS] != 1

        def of_block(start: Array, q: Array, mask: Any, seed: Any, others: list[Array]) -> Any:
            own = x._replace(q=q, mask=mask if has_rows else x.mask, seed=seed)
            rows = lax.iota(np.int32, size)
            block = Block(own, start + rows, how, is_careful)
            if block.visible is not None:  # The rows that fill the last block see nothing.
                is_real = block.rows < number_like(length, rows)
                block.visible &= jnp.expand_dims(is_real, (0, 1, 2, KEY_AXIS))
            return function(block, *others)

        def advance(sums: Any, item: Any) -> Any:
            rows, terms = jax.checkpoint(of_block)(*item)
            return jax.tree.map(jnp.add, sums, terms), rows

        starts = lax.iota(np.int32, count) * size
        split = functools.partial(_in_blocks, count=count, size=size)
        items = starts, *jax.tree.map(split, (x.q, x.mask if has_rows else None, x.seed, others))
        types = jax.eval_shape(of_block, *jax.tree.map(lambda a: a[0], items))[1]
        zeros = vary_like(jax.tree.map(lambda t: jnp.zeros(t.shape, t.dtype), types), x)
        sums, rows = lax.scan(advance, zeros, items)
        return jax.tree.map(functools.partial(_joined, length=length), rows), sums

    hides = how.is_causal or mask is not None
    if not hides or (is_static(length) and scores <= FEW_SCORES):
        return run(x, others, hides)
    is_finite = jnp.stack([jnp.isfinite(a).all() for a in (*x[:3], *others)])
    branches = (functools.partial(run, is_careful=flag) for flag in (False, True))
    return lax.cond(all_in_batch(is_finite), *branches, x, others)


def _in_blocks(x: Array, count: Size, size: int) -> Array:
    margins = with_size(((0, 0),) * x.ndim, QUERY_AXIS, (0, count * size - x.shape[QUERY_AXIS]))
    x = jnp.pad(x, margins).reshape(*x.shape[:QUERY_AXIS], count, size, *x.shape[QUERY_AXIS + 1 :])
    return jnp.moveaxis(x, QUERY_AXIS, 0)


def _joined(x: Array, length: Size) -> Array:
    x = lax.collapse(jnp.moveaxis(x, 0, QUERY_AXIS), QUERY_AXIS, QUERY_AXIS + 2)
    return lax.slice_in_dim(x, 0, length, axis=QUERY_AXIS)


def attend(x: Operands, *, how: Attention, **sizing: Any) -> tuple[Array, Statistics]:
    """The result and the statistics, which XLA drops unless a kernel reads them."""

    def of_block(block: Block) -> Any:
        scores = block_fma(block.scores)
        maxima = scores.max(KEY_AXIS, keepdims=True)
        statistics = maxima[..., 0], exp_minus_max(scores, maxima).sum(KEY_AXIS)
        return (block.mix(block.dropped(block.weights), block.x.v), statistics), None

    result, statistics = _over_blocks(of_block, x, [], how, **sizing)[0]
    return _by_position(result), Statistics(*(lax.collapse(a, 1, 3) for a in statistics))


def attend_vjp(
    x: Operands, g: Array, *_: Any, how: Attention, by_keys: bool, by_mask: bool, **sizing: Any
) -> Any:
    """The gradients of the queries, and those of the keys, values and mask that are asked for."""
    has_rows = by_mask and x.mask.shape[2] != 1

    def of_block(block: Block, g: Array) -> Any:
        q, k, v, mask, _ = block.x
        weights = block.shown(block.weights)
        d_weights = block.dropped(block.dots(g, v))
        d_scores = block.shown(along_keys(softmax_vjp, d_weights, weights))
        dq = block.mix(d_scores, k) * block.scale
        d_mask = sum_to_shape(d_scores, mask.shape) if by_mask else None
        dk = block.mix(d_scores, q) * block.scale if by_keys else None
        dv = block.mix(block.dropped(weights), g) if by_keys else None
        return (dq, d_mask if has_rows else None), (dk, dv, None if has_rows else d_mask)

    (dq, by_rows), (dk, dv, summed) = _over_blocks(of_block, x, [cast(g, x.v.dtype)], how, **sizing)
    d_mask = widen((by_rows if has_rows else summed).reshape(x.mask.shape)) if by_mask else None
    return _by_position(dq), *jax.tree.map(lambda d: d.swapaxes(1, 2), (dk, dv)), d_mask
