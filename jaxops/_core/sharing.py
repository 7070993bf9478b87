"""Bounding the memory of gradients for operands that all items of a `vmap` share.

For a shared (unmapped) operand, JAX computes one gradient per batch item and then sums them. For a
large operand, such as an embedding table, that takes too much memory. Three mechanisms avoid it:

| If each item | The remedy is |
|---|---|
| Reads part of it, in a step that batches all items in one call | `Step.merge_avoids_copies` |
| Goes through any other hand-written gradient rule | Automatic, in `pushforward` |
| Makes an array of the operand's size in the forward pass | `chunked_under_vmap` |

A scan saves each step's residuals, so there a copy of a shared operand costs as much. For that, see
`recomputing.py`.
"""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.internals.avals import traced_types, zeros_of
from jaxops._core.internals.cotangents import sum_of_items
from jaxops._core.sharding import explicit_mesh, vary_like
from jaxops._core.sizes import Shape, Size, is_static

# Per-item gradients may hold this many times as many elements as the items' own data.
_MAX_GROWTH = 2
# They may always hold this many elements in total.
_FEW_ELEMENTS = 2**16
# The gradient of a chunk makes about this many arrays of its size.
_ARRAYS_PER_CHUNK = 4
# The size that is assumed for a symbolic dimension.
_SYMBOLIC_SIZE = 2**10


def elements_of(shapes: Iterable[Shape]) -> int:
    """The total number of elements in these shapes, with a guess for symbolic sizes."""
    return sum(math.prod(n if is_static(n) else _SYMBOLIC_SIZE for n in shape) for shape in shapes)


def is_much_larger(shared: int, own: int) -> bool:
    """Whether a per-item copy of `shared` elements would far exceed an item's `own` elements."""
    return shared > _MAX_GROWTH * own


def max_chunk_items(shared: int, own: int) -> int:
    """How many items may each hold a gradient of `shared` elements at the same time.

    `own` is the number of elements in the data of all items together.
    """
    return max(_MAX_GROWTH * own, _FEW_ELEMENTS) // max(shared, 1)


def _chunk_items(items: Any, shared: int) -> Size:
    """How many of the items `map_and_sum` processes at a time."""
    leaves = jax.tree.leaves(items)
    size, own = leaves[0].shape[0], elements_of(x.shape for x in leaves)
    devices = jax.device_count()  # A chunk takes equally many items from every device's shard.
    if not is_static(size) or size < 2 * max(max_chunk_items(shared, own), devices):
        return size
    return max(max_chunk_items(shared, own // _ARRAYS_PER_CHUNK) // devices, 1) * devices


def chunk_elements(items: Any, shared: int) -> int:
    """The elements that `map_and_sum` holds at a time. An outer `vmap` would multiply them."""
    return elements_of([(_chunk_items(items, shared), shared)])


def map_and_sum(
    function: Callable[..., tuple[list[Array], list[Array]]],
    vmap: Callable[..., Any],
    items: Any,
    shared: int,
) -> tuple[list[Array], list[Array]]:
    """Map `function`, which returns (arrays to stack, arrays to sum), over `items`.

    `shared` is the number of elements in one item's arrays to sum. If that is large, the items are
    processed in chunks.
    """
    size, chunk = jax.tree.leaves(items)[0].shape[0], _chunk_items(items, shared)

    def of_chunk(items: Any) -> tuple[list[Array], list[Array]]:
        stacked, terms = vmap(function)(items)
        return stacked, list(map(sum_of_items, terms))

    if chunk == size or explicit_mesh(items):
        return of_chunk(items)
    steps, end = size // chunk, size // chunk * chunk

    @functools.partial(jax.checkpoint, prevent_cse=False)  # Or a derivative would save every chunk.
    @jax.jit  # For checkify, as in `recomputed`.
    def add(totals: list[Array], chunk_items: Any) -> tuple[list[Array], list[Array]]:
        stacked, sums = of_chunk(chunk_items)
        return jax.tree.map(jnp.add, totals, sums), stacked

    def strided_chunks(x: Array) -> Array:
        return x[:end].reshape(chunk, steps, *x.shape[1:]).swapaxes(0, 1)

    if end < size:  # The leftover items start the sums.
        rest, totals = of_chunk(jax.tree.map(lambda x: x[end:], items))
    else:
        types = traced_types(lambda: of_chunk(jax.tree.map(lambda x: x[:chunk], items))[1])
        rest, totals = [], list(map(zeros_of, types))
    totals, parts = lax.scan(add, vary_like(totals, items), jax.tree.map(strided_chunks, items))
    parts = [x.swapaxes(0, 1).reshape(end, *x.shape[2:]) for x in parts]
    return list(map(jnp.concatenate, zip(parts, rest, strict=True))) if rest else parts, totals
