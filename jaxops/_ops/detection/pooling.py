"""The step behind `roi_align`, and its gradients.

All are partial derivatives of one trilinear form in the images, the pooled features and the
`factors`. A pixel's weight in a bin is the sum over m and n of `factors[box, m, n] * y[m] * x[n]`,
where y and x each hold a weight along that axis, and its slopes by the box's start and by a bin's
length (see `bins.py`). Weights are piecewise linear in those two. So the op passes factors that
pick the plain weights, and whose derivatives pick the slopes, which is exact at every order.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import tiles_and_blocks
from jaxops._core.dtypes import DType
from jaxops._core.indices import size_like
from jaxops._core.scalars import number_like
from jaxops._core.sizes import Shape, Size, check_result_size, is_static
from jaxops._core.staging import jit_with_options
from jaxops._core.steps import Step, fold_batch, is_unsharded, step, unfold_batch
from jaxops._numerics.long_sums import PartialSums, add_rows, is_long, partial_sums
from jaxops._numerics.sums import total
from jaxops._ops.detection.bins import Regions
from jaxops._ops.detection.tap_loop import Chunk, TapLoop, Taps

# Pooled features per step of a loop. On a CPU they stay in cache; an accelerator needs many.
TILE_ELEMENTS, BLOCK_ELEMENTS = 2**16, 2**22


def _as_rows(x: Array) -> Array:
    """With the channels last, as a matrix. Each tap then moves a whole row."""
    return jnp.moveaxis(x, 1, 3).reshape(-1, x.shape[1])


def _read(table: Array, rows: Array) -> Array:
    return table.at[rows].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _pool(loop: TapLoop, images: Array, factors: Array, like: Any) -> Array:
    table = _as_rows(images)

    def of_chunk(chunk: Chunk) -> Array:
        own = chunk.read(factors)

        def add(sums: Array, taps: Taps) -> Array:
            # Four gathers fuse with their sum, where one gather of all corners would be stored.
            corners = zip(jnp.unstack(taps.rows), jnp.unstack(taps.weights(own)), strict=True)
            return sums + functools.reduce(
                operator.add, (_read(table, rows) * weight[:, None] for rows, weight in corners)
            )

        shape = (chunk.window.size, *loop.bins, table.shape[1])
        sums = loop.over_taps(add, jnp.zeros((math.prod(shape[:3]), shape[3]), like.dtype), chunk)
        return jnp.moveaxis(sums.reshape(shape), 3, 1)

    return loop.map(of_chunk, like)


def _factor_gradients(loop: TapLoop, images: Array, pooled: Array, like: Any) -> Array:
    table = _as_rows(images)

    def of_chunk(chunk: Chunk) -> Array:
        features, count = _as_rows(chunk.read(pooled)), chunk.window.size

        def add(sums: Array, taps: Taps) -> Array:
            dots = total(_read(table, taps.rows) * features[None], (2,))
            dots = dots.reshape(1, 1, 2, 2, count, *loop.bins)
            return sums + total(dots * taps.y[:, None] * taps.x[None], (2, 3, 5, 6))

        return loop.over_taps(add, jnp.zeros((3, 3, count), like.dtype), chunk).transpose(2, 0, 1)

    return loop.map(of_chunk, like)


def _plan_sums(loop: TapLoop, dtype: DType) -> PartialSums:
    """Split the sums of much-used pixels, as of many boxes on one object, to keep them accurate."""
    terms = loop.count * math.prod(loop.bins) * 4 * (loop.ratio or 2) ** 2
    if not is_long(terms, dtype):
        return PartialSums()

    def count(counts: Array, taps: Taps) -> Array:
        return add_rows(counts, taps.rows, jnp.ones(taps.rows.shape, jnp.int32))

    counts = loop.accumulate(lambda _: count, jnp.zeros(math.prod(loop.sizes), jnp.int32))
    # Adaptive taps can outnumber `terms`. Longer runs then keep them within the spare rows.
    found = counts.sum(dtype=jnp.float32)
    excess = jnp.maximum(jnp.ceil(found / number_like(terms, found)), 1)
    return partial_sums(counts // excess.astype(jnp.int32), terms)


def _spread(loop: TapLoop, factors: Array, pooled: Array, like: Any) -> Array:
    sums, channels = _plan_sums(loop, like.dtype), like.shape[1]

    def adder(chunk: Chunk) -> Callable[..., Any]:
        features, own = _as_rows(chunk.read(pooled)), chunk.read(factors)
        bins = lax.broadcasted_iota(jnp.int32, (4, features.shape[0]), 1).ravel()
        positions = bins + chunk.window.start * size_like(math.prod(loop.bins), bins)

        def add(parts: tuple[Array, Array], taps: Taps) -> tuple[Array, Array]:
            terms = (taps.weights(own)[:, :, None] * features[None]).reshape(-1, channels)
            return sums.add(parts, sums.row_of(taps.rows.ravel(), positions), terms)

        return add

    zeros = jnp.zeros((math.prod(loop.sizes), channels), like.dtype)
    table = sums.total(loop.accumulate(adder, sums.with_spare_rows(zeros)))
    return jnp.moveaxis(table.reshape(*loop.sizes, channels), 3, 1)


def _result_type(
    regions: Regions, images: Any, factors: Any, pooled: Any, *, sizes: Shape, bins: Shape, **_: Any
) -> Any:
    count, given = regions.owners.shape[0], pooled if images is None else images
    if factors is None:
        return jax.ShapeDtypeStruct((count, 3, 3), given.dtype)
    length, *others = sizes if images is None else (count, *bins)
    return jax.ShapeDtypeStruct((length, given.shape[1], *others), given.dtype)


@jit_with_options
def _by_rows(
    regions: Regions, *parts: Any, sizes: Shape, bins: Shape, ratio: int, elements: int
) -> Array:
    images, factors, pooled = parts
    like = _result_type(regions, *parts, sizes=sizes, bins=bins)
    channels = (pooled if images is None else images).shape[1]
    check_result_size((math.prod(sizes), channels))  # An int32 must index the pixels.
    per_box = math.prod(bins) * max(channels, 16) if is_static(channels, *bins) else 2**12
    loop = TapLoop(regions, sizes, bins, ratio, max(elements // per_box, 1))
    if pooled is None:
        return _pool(loop, images, factors, like)
    if factors is None:
        return _factor_gradients(loop, images, pooled, like)
    return _spread(loop, factors, pooled, like)


def _in_chunks(*arrays: Any, in_cache: bool, **options: Any) -> Array:
    return _by_rows(*arrays, elements=TILE_ELEMENTS if in_cache else BLOCK_ELEMENTS, **options)


def _shares_images(mapped: Any, *_: Any, **__: Any) -> bool:
    return mapped[1] is False


def _batch(step: Step, size: Size, mapped: Any, *args: Any, sizes: Shape, **options: Any) -> Array:
    """Join the boxes of all items into one list. Unmapped images are not copied."""
    fold = functools.partial(fold_batch, size=size, axis=0)
    regions, factors, pooled = jax.tree.map(fold, (args[0], *args[2:]), (mapped[0], *mapped[2:]))
    images = args[1]
    if not _shares_images(mapped):
        owners = regions.owners.reshape(size, -1)
        before = lax.broadcasted_iota(jnp.int32, owners.shape, 0) * size_like(sizes[0], owners)
        regions = regions._replace(owners=jnp.where(owners < 0, -1, owners + before).ravel())
        images, sizes = (
            None if images is None else fold(images, True),
            (size * sizes[0], *sizes[1:]),
        )
    return unfold_batch(step(regions, images, factors, pooled, sizes=sizes, **options), size, 0)


def _backward(g: Array, _: Any, regions: Regions, *parts: Any, live: Any, **options: Any) -> Any:
    whole = [g if part is None else part for part in parts]
    return None, *(
        pool_regions(regions, *whole[:i], None, *whole[i + 1 :], **options) if is_live else None
        for i, is_live in enumerate(live[1:])
    )


@step(
    tiles_and_blocks(_in_chunks),
    backward=_backward,
    batch=_batch,
    merge_avoids_copies=_shares_images,
    should_merge=is_unsharded,
    is_linear=lambda _, *live, **__: sum(map(bool, live)) == 1,
)
def pool_regions(
    regions: Regions,
    images: Any,
    factors: Any,
    pooled: Any,
    *,
    sizes: Shape,
    bins: Shape,
    ratio: int,
) -> Any:
    """The derivative of the trilinear form with respect to the operand that is None.

    `sizes` is the images' (N, H, W). `ratio` is the samples along a bin, or 0 if that is adaptive.
    """
    return _result_type(regions, images, factors, pooled, sizes=sizes, bins=bins)
