"""Batching rules for the steps of attention: the items of a `vmap` become one call.

Items with their own keys and values join the batch axis. Items that share them join the queries.
The operands come with or without the mapped axis, so their axes count from the end.
"""

from typing import Any

import jax

from jaxops._core.internals.primitives import Target
from jaxops._core.sharing import elements_of, is_much_larger
from jaxops._core.sizes import Size, is_static, surely_less, with_size
from jaxops._core.steps import Step, fold_batch, loop_over_batch, merge_batch_axes, unfold_batch
from jaxops._numerics.replication import replicate
from jaxops._ops.layers.attention_operands import Attention, Operands
from jaxops._ops.layers.attention_xla import MIN_QUERIES

# With fewer queries, a merged gradient would hold much of all items' scores in one block.
_MANY_QUERIES = 8 * MIN_QUERIES
# The scores that one block may hold, where the items are joined in chunks.
_MAX_JOINED_SCORES = 2**23


def should_merge(target: Target, mapped: Any, x: Operands, *_: Any, **options: Any) -> bool:
    """Only if that copies no keys, values or large mask, and mixes no draws or gradients."""
    if target.is_partitioned or options.get("by_mask"):
        return False
    return _can_join_batch(mapped[0], x) or _can_join_queries(mapped[0], x, **options)


def merge_avoids_copies(mapped: Any, x: Operands, *_: Any, **options: Any) -> bool:
    """Whether one call sums the gradient of shared keys and values, or of a shared bias."""
    if options.get("by_mask"):
        return False
    is_long = not surely_less(x.q.shape[-3], _MANY_QUERIES)
    return (is_long and _can_join_batch(mapped[0], x)) or _can_join_queries(mapped[0], x, **options)


def _can_join_batch(flags: Operands, x: Operands) -> bool:
    is_common = not flags.mask and (x.mask is None or x.mask.shape[-4] == 1)
    fits = is_common or (flags.mask and x.mask.shape[-4] == x.k.shape[-4])
    return flags.k and flags.v and fits and x.seed is None


def _can_join_queries(
    flags: Operands, x: Operands, *, how: Attention, by_keys: bool = False, **_: Any
) -> bool:
    if flags.k or flags.v or by_keys or how.is_causal:
        return False
    # If only the cotangent is mapped, the forward step was not joined and may have run on XLA. The
    # backward kernel cannot use those maxima.
    if not (flags.q or flags.mask or flags.seed):
        return False
    if _is_common_row(flags, x):
        return True
    # The mask gets a row for each item's query. That must not outgrow the keys or the mask itself.
    own = x.mask.shape[-4:]
    rows = elements_of([with_size(own, 2, x.q.shape[-3])])
    return rows <= max(elements_of([x.k.shape]), elements_of([own]) if flags.mask else 0)


def _is_common_row(flags: Operands, x: Operands) -> bool:
    """Whether the mask is the same for all items and queries."""
    return x.mask is None or (not flags.mask and x.mask.shape[-2] == 1)


def batch(step: Step, size: Size, mapped: Any, x: Operands, *others: Any, **options: Any) -> Any:
    """The rule of both steps. `others` are the cotangent and the results of the forward one."""
    if _can_join_queries(mapped[0], x, **options):
        return _join_queries(step, size, mapped, x, *others, **options)
    if not _can_join_batch(mapped[0], x):  # Only an outer vmap can be merged.
        return loop_over_batch(step, size, mapped, x, *others, **options)
    if chunk := _chunk_of(size, x):
        return loop_over_batch(step, size, mapped, x, *others, batch_size=chunk, **options)
    if mapped[0].mask:
        return merge_batch_axes(step, size, mapped, x, *others, **options)

    def with_mask(merged: Operands, *others: Any) -> Any:
        return step(merged._replace(mask=x.mask), *others, **options)

    flags = mapped[0]._replace(mask=None), *mapped[1:]
    return merge_batch_axes(with_mask, size, flags, x._replace(mask=None), *others)


def _chunk_of(size: Size, x: Operands) -> int | None:
    """How many items to join at a time, if even one block's scores would dwarf their operands."""
    (batch, length, heads), keys = x.q.shape[-4:-1], x.k.shape[-3]
    if not is_static(size, batch, length, heads, keys):
        return None
    scores = batch * heads * min(length, MIN_QUERIES) * keys
    chunk = max(_MAX_JOINED_SCORES // scores, 1)
    is_large = is_much_larger(scores, elements_of(a.shape[-4:] for a in x[:3]))
    return chunk if is_large and size > chunk else None


def _join_queries(
    step: Step, size: Size, mapped: Any, x: Operands, *others: Any, **options: Any
) -> Any:
    def joined(tree: Any, flags: Any, axis: int) -> Any:
        return jax.tree.map(lambda a, flag: fold_batch(a, flag, size, axis), tree, flags)

    flags, mask = mapped[0], x.mask
    if not _is_common_row(flags, x):
        shape = (size, *with_size(mask.shape[-4:], 2, x.q.shape[-3]))
        mask = joined(replicate(mask, shape=shape), True, 2)
    rest = map(joined, others, mapped[1:], (1, 1, 2))  # Statistics have their queries last.
    q, seed = joined(x.q, flags.q, 1), joined(x.seed, flags.seed, 0)
    first, *tail = step(x._replace(q=q, mask=mask, seed=seed), *rest, **options)
    return unfold_batch(first, size, 1), *jax.tree.map(lambda a: unfold_batch(a, size, 2), tail)
