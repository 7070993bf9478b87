"""A tile of distances from coordinate differences, for any p.

Points are (batch, count, features). Sums run over a leading axis, with the points innermost, so
that they vectorise however few the features are.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.sizes import is_static
from jaxops._numerics.extremes import reduce_by
from jaxops._numerics.long_sums import add_to, running_sum
from jaxops._numerics.loops import Window, even_limit, scan_windows
from jaxops._numerics.norms import norm_by

# Terms unrolled per loop step. XLA's CPU backend fuses these; it does not fuse a reduction.
_UNROLL = 16
BLOCK_ELEMENTS = 2**26
# The size assumed for a symbolic axis of a tile.
_ANY_SIZE = 4096

# fold(term, arrays, kind): the "sum" or "max" of term(*items) over the arrays' leading axis.
# The terms of a "max" must not be negative.
Fold = Callable[[Callable[..., Array], tuple[Array, ...], str], Array]


def fold_in_blocks(term: Callable[..., Array], arrays: tuple[Array, ...], kind: str) -> Array:
    """A `Fold` that takes as many terms at a time as fit in `BLOCK_ELEMENTS`, even if unfused."""
    count, like = arrays[0].shape[0], jax.eval_shape(lambda: term(*(a[0] for a in arrays)))
    limit = BLOCK_ELEMENTS // math.prod(n if is_static(n) else _ANY_SIZE for n in like.shape)

    def reduced(terms: Array) -> Array:
        return reduce_by(kind, terms, (0,))[0]

    if is_static(count) and count <= limit:
        return reduced(jax.vmap(term)(*arrays))
    if limit < _UNROLL:
        return fold_in_steps(term, arrays, kind)

    def step(running: tuple[Array, ...], window: Window) -> tuple[Array, ...]:
        is_new = window.is_new().reshape(-1, *[1] * like.ndim)
        part = reduced(jnp.where(is_new, jax.vmap(term)(*map(window.read, arrays)), 0))
        return add_to(running, part) if kind == "sum" else (jnp.maximum(running[0], part),)

    start = running_sum(jnp.zeros(like.shape, like.dtype), count // limit if kind == "sum" else 0)
    return scan_windows(step, start, count, even_limit(count, limit), arrays)[0]


def fold_in_steps(term: Callable[..., Array], arrays: tuple[Array, ...], kind: str) -> Array:
    """A `Fold` as a partly unrolled loop, which stores nothing larger than its result."""
    count = arrays[0].shape[0]
    combine = jnp.add if kind == "sum" else jnp.maximum
    term = jax.jit(term)
    unroll = _UNROLL if is_static(count) else 1

    def step(running: tuple[Array, ...], window: Window) -> tuple[Array, ...]:
        parts, fresh = [window.read(a) for a in arrays], window.is_new()
        terms = [term(*(part[i] for part in parts)) for i in range(window.size)]
        if is_static(count) and count > unroll and count % unroll:
            terms = [jnp.where(fresh[i], value, 0) for i, value in enumerate(terms)]
        if len(running) == 1:
            return (functools.reduce(combine, terms, running[0]),)
        return add_to(running, functools.reduce(combine, terms))

    like = jax.eval_shape(lambda: term(*(a[0] for a in arrays)))
    zeros = jnp.zeros(like.shape, like.dtype)
    return scan_windows(
        step, running_sum(zeros, count if kind == "sum" else 0), count, unroll, arrays
    )[0]


def over_differences(
    x: Array, y: Array, fold: Fold, term: Callable[[Array], Array], kind: str
) -> Array:
    """The "sum" or "max" of `term` over the features of each `x[b, i] - y[b, j]`."""
    coordinates = (jnp.moveaxis(x, 2, 0), jnp.moveaxis(y, 2, 0))
    return fold(lambda a, b: term(a[:, :, None] - b[:, None, :]), coordinates, kind)


def distances(x: Array, y: Array, p: float, fold: Fold) -> Array:
    """The p-norm of each `x[b, i] - y[b, j]`."""
    return norm_by(functools.partial(over_differences, x, y, fold), p)
