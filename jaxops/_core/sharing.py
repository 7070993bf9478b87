"""Gradients of the operands that all items of a `vmap` share.

| If an item | The operand is held once by |
|---|---|
| Reads part of it, in a step that can take all items as one call | The step's `shares` |
| Goes through any other hand-written gradient rule | `pushforward`, with no more ado |
| Makes an array of its size on the way forward | `chunked_under_vmap` |
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import accumulation_dtype
from jaxops._core.sharding import explicit_mesh, vary_like
from jaxops._core.sizes import Shape, is_static

# Gradients for each item are harmless while they hold at most so many times the items' own data.
_MOST_GROWTH = 2
# Or at most so many elements in all.
_FEW_ELEMENTS = 2**16
_SYMBOLIC_SIZE = 2**10


def elements_of(shapes: Iterable[Shape]) -> int:
    """How many they hold together, with a guess for symbolic sizes."""
    return sum(math.prod(n if is_static(n) else _SYMBOLIC_SIZE for n in shape) for shape in shapes)


def outweighs(shared: int, own: int) -> bool:
    """Whether `shared` elements for each item would be far more than the item's `own`."""
    return shared > _MOST_GROWTH * own


def items_at_once(shared: int, own: int) -> int:
    """For how many items the gradients of `shared` elements may exist, beside `own` in all."""
    return max(_MOST_GROWTH * own, _FEW_ELEMENTS) // max(shared, 1)


def map_and_sum(
    function: Callable[..., tuple[list[Array], list[Array]]],
    vmap: Callable[..., Any],
    items: Any,
    shared: int,
) -> tuple[list[Array], list[Array]]:
    """Map a function that gives (arrays to stack, arrays to sum); the latter hold `shared` numbers.

    If those are large, only a few items are taken at a time.
    """
    leaves = jax.tree.leaves(items)
    size = leaves[0].shape[0]

    def of_some(items: Any) -> tuple[list[Array], list[Array]]:
        stacked, terms = vmap(function)(items)
        return stacked, [x.sum(0, accumulation_dtype(x.dtype)) for x in terms]

    # A chunk takes every so-manyth item, and a like share from each device that may hold some.
    devices = jax.device_count()
    chunk = max(items_at_once(shared, elements_of(x.shape for x in leaves)) // devices, 1) * devices
    if not is_static(size) or size < 2 * chunk or explicit_mesh(items):
        return of_some(items)
    steps, end = size // chunk, size // chunk * chunk

    def add(totals: list[Array], some: Any) -> tuple[list[Array], list[Array]]:
        stacked, sums = of_some(some)
        return jax.tree.map(jnp.add, totals, sums), stacked

    def dealt(x: Array) -> Array:
        return x[:end].reshape(chunk, steps, *x.shape[1:]).swapaxes(0, 1)

    # With no item left over, this gives zeros.
    rest, totals = of_some(jax.tree.map(lambda x: x[end:], items))
    totals, parts = lax.scan(add, vary_like(totals, items), jax.tree.map(dealt, items))
    parts = [x.swapaxes(0, 1).reshape(end, *x.shape[2:]) for x in parts]
    return list(map(jnp.concatenate, zip(parts, rest, strict=True))), totals
