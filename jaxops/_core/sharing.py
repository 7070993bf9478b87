"""Bounding the memory of gradients for operands that all items of a `vmap` share.

For a shared (unmapped) operand, JAX computes one gradient per batch item and then sums them. For a
large operand, such as an embedding table, that takes too much memory. Three mechanisms avoid it:

| If each item | The remedy is |
|---|---|
| Reads part of it, in a step that batches all items in one call | `Step.merge_avoids_copies` |
| Goes through any other hand-written gradient rule | Automatic, in `pushforward` |
| Makes an array of the operand's size in the forward pass | `chunked_under_vmap` |

A scan saves each step's residuals, so there a copy of a shared operand costs as much. For that, see
`recomputed` and `saving_no_copies`.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.ad_checkpoint import checkpoint_name

from jaxops._core.internals.avals import traced_types, zeros_of
from jaxops._core.internals.cotangents import sum_of_items
from jaxops._core.internals.jaxprs import CHECKPOINT, primitive_calls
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
# Whether the gradient of a scan computes what its steps share once, before the loop. It does on
# jax 0.10.2, and does not on 0.12.2.
_SCAN_HOISTS_RESIDUALS = jax.__version_info__ < (0, 11)
# A copy of fewer elements may be saved for each step of a scan.
_MIN_REDONE_ELEMENTS = 2**14
# Changes of layout and dtype, and the masking and scaling that go with them.
_CHEAP_PRIMITIVES = frozenset(
    {"reshape", "transpose", "squeeze", "broadcast_in_dim", "rev", "slice", "pad", "concatenate"}
    | {"convert_element_type", "stop_gradient", "copy", "conj", "select_n", "mul", "div"}
)
_RECOMPUTING_PRIMITIVES = frozenset({CHECKPOINT, "jaxops_chunked"})
_REDUCED = "jaxops_reduced"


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


def recomputed(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`function`, saving only its arguments for the backward pass, by `jax.checkpoint`.

    A scan then saves an argument that its steps share only once. Outside a loop this costs nothing,
    since XLA may merge the two computations.
    """

    def call(*args: Any) -> Any:
        # JAX's checkify fails on indexing in a checkpoint, unless a jit is in between. An eager
        # call is not being checked, and a new jit would make it compile every time.
        is_staged = isinstance(lax.iota(jnp.int32, 1), jax.core.Tracer)
        body = jax.jit(function) if is_staged else function
        return nested_checkpoint(body, **options)(*args)

    return call


def recomputed_if_uneven(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*arrays, **options)`, `recomputed` if one array is much larger than another.

    The steps of a scan may share the large one. What `named_if_reduced` marks is still saved. Use
    it under a jit, for a function without loops.
    """
    policy = jax.checkpoint_policies.save_only_these_names(_REDUCED)

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        sizes = [elements_of([x.shape]) for x in jax.tree.leaves(arrays)]
        of_arrays = functools.partial(function, **options)
        is_uneven = _is_worth_redoing(max(sizes), min(sizes))
        return (recomputed(of_arrays, policy=policy) if is_uneven else of_arrays)(*arrays)

    return call


def named_if_reduced(results: Any, operands: Any) -> Any:
    """Mark the results that are much smaller than the operands as worth saving."""
    size = elements_of(x.shape for x in jax.tree.leaves(operands))

    def named(y: Array) -> Array:
        is_reduced = _is_worth_redoing(size, _MAX_GROWTH * elements_of([y.shape]))
        return checkpoint_name(y, _REDUCED) if is_reduced else y

    return jax.tree.map(named, results)


def nested_checkpoint(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """A checkpoint that holds for a second derivative too, since the first unwraps only one."""
    checkpoint: Any = functools.partial(jax.checkpoint, prevent_cse=False, **options)
    return checkpoint(checkpoint(function))


def saving_no_copies(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function(*arrays, **options)`, whose backward pass redoes cheap changes of a large operand.

    A scan saves an operand that its steps share only once, but a reshaped or cast copy of it for
    each step, unless JAX hoists that out of the loop. This applies only to an operand that is much
    larger than another and than the results, such as the weights of one recurrent step. Use it
    under a jit; `compiled` includes it.
    """
    return _for_large_operands(function, _redoing_copies)


def saving_only(*step_names: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Like `saving_no_copies`, but the backward pass redoes everything except the named steps.

    This also serves a function that uses `recomputed` or `chunked_under_vmap`, which that skips.
    A step's results grow with its first array, so it is redone too if a `vmap` shares that array.
    """

    def is_saved(primitive: Any, *_: Any, **params: Any) -> bool:
        is_named = primitive.name in [f"jaxops_{name}" for name in step_names]
        return is_named and all(each.is_mapped[0] for each in params["call"].maps)

    def redoing_the_rest(function: Callable[..., Any], arrays: tuple[Any, ...]) -> Any:
        return recomputed(function, policy=is_saved)(*arrays)

    return lambda function: _for_large_operands(function, redoing_the_rest)


def _for_large_operands(
    function: Callable[..., Any], run: Callable[..., Any]
) -> Callable[..., Any]:
    """`function`, called as `run(function, arrays)` where a scan might save too much."""

    @functools.wraps(function)
    def call(*arrays: Any, **options: Any) -> Any:
        of_arrays = functools.partial(function, **options)
        return run(of_arrays, arrays) if _has_large_operand(arrays) else of_arrays(*arrays)

    return function if _SCAN_HOISTS_RESIDUALS else call


@dataclasses.dataclass(frozen=True)
class _SavesNoCopies:
    """A checkpoint policy, for a function whose results have `own` elements."""

    own: int

    def __call__(self, primitive: Any, *types: Any, **params: Any) -> bool:
        if primitive.name == "jaxops_surrogate":  # Such as `block_fma`.
            is_cheap = [x.shape for x in types] == [params["result_type"].shape]
        else:
            is_cheap = primitive.name in _CHEAP_PRIMITIVES
        sizes = (elements_of([x.shape]) for x in types)
        return not (is_cheap and any(_is_worth_redoing(size, self.own) for size in sizes))


def _redoing_copies(function: Callable[..., Any], arrays: tuple[Any, ...]) -> Any:
    jitted = jax.jit(function)  # So that it is traced only once.
    traced = jitted.trace(*arrays).jaxpr
    own = elements_of(x.shape for x in traced.out_avals)
    # The policy would override that of another checkpoint inside, and save what that recomputes.
    recomputes = any(
        primitive.name in _RECOMPUTING_PRIMITIVES
        and not isinstance(params.get("policy"), _SavesNoCopies)
        for primitive, _, params in primitive_calls(traced.jaxpr)
    )
    if recomputes or not _is_worth_redoing(max(_float_sizes(arrays)), own):
        return jitted(*arrays)
    return nested_checkpoint(jitted, policy=_SavesNoCopies(own))(*arrays)


def _float_sizes(arrays: Any) -> list[int]:
    leaves = jax.tree.leaves(arrays)
    return [elements_of([x.shape]) for x in leaves if jnp.issubdtype(x.dtype, jnp.inexact)]


def _has_large_operand(arrays: Any) -> bool:
    sizes = _float_sizes(arrays)
    return bool(sizes) and _is_worth_redoing(max(sizes), min(sizes))


def _is_worth_redoing(elements: int, own: int) -> bool:
    return elements >= _MIN_REDONE_ELEMENTS and is_much_larger(elements, own)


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
