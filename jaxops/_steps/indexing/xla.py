"""Gathers and scatters along one axis, in pure XLA."""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.axes import reduced_shape
from jaxops._core.indices import index_range, size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Shape, Size, surely_less, with_size
from jaxops._numerics.long_sums import SHORT_SCATTER, count_indices, is_long, partial_sums
from jaxops._numerics.ranges import all_in_batch
from jaxops._numerics.workarounds import lazy_cond

_SCATTERS = {
    "add": lax.scatter_add,
    "mul": lax.scatter_mul,
    "max": lax.scatter_max,
    "min": lax.scatter_min,
}


class _Layout(NamedTuple):
    """The fields of XLA's gather and scatter dimension numbers, which have the same order."""

    window: tuple[int, ...]
    collapsed: tuple[int, ...]
    indexed: tuple[int, ...]
    batch: tuple[int, ...]
    index_batch: tuple[int, ...]


def _layout(index: Array, axis: int) -> tuple[_Layout, Array]:
    """How `index` addresses an array, and the index in the form that XLA takes."""
    window = tuple(i for i in range(index.ndim) if i != axis and index.shape[i] == 1)
    varying = [i for i in range(index.ndim) if i not in window]
    batch = tuple(i for i in varying if i != axis)
    layout = _Layout(window, (axis,), (axis,), batch, tuple(map(varying.index, batch)))
    return layout, index.reshape(*(index.shape[i] for i in varying), 1)


def gather(x: Array, index: Array, *, axis: int, fill: Any, **_: Any) -> Array:
    """The XLA implementation of the step `gather`, for any dtype."""
    layout, starts = _layout(index, axis)
    sizes = tuple(size if i in layout.window else 1 for i, size in enumerate(x.shape))
    numbers = lax.GatherDimensionNumbers(*layout)
    return lax.gather(x, starts, numbers, sizes, mode="fill", fill_value=fill)


def scatter(x: Array, index: Array, values: Array, *, axis: int, kind: str) -> Array:
    """XLA's plain scatter, which combines the values one by one."""
    layout, starts = _layout(index, axis)
    numbers = lax.ScatterDimensionNumbers(*layout)
    if kind == "set":
        return lax.scatter(x, starts, values, numbers, mode="drop", unique_indices=True)
    return _SCATTERS[kind](x, starts, values, numbers, mode="drop")


def is_sparse(shape: Shape, terms: Size, axis: int) -> bool:
    """Whether a scatter touches so little of a large table that a full pass would dominate.

    A plain XLA scatter is then best: in a loop, XLA makes it add straight into the accumulated
    gradient.
    """
    is_few = surely_less(terms, SHORT_SCATTER + 1) and surely_less(16 * terms, shape[axis])
    return is_few and surely_less(2**16, math.prod(shape))


def poisoned_by_dropped(x: Array, index: Array, values: Array, axis: int, size: Size) -> Array:
    """`x`, with NaN for each list of indices that has one out of range for a nonzero value."""
    axes = (axis, *(i for i in range(axis + 1, index.ndim) if index.shape[i] == 1))
    limit, (least, most) = size_like(size, index), index_range(index)
    is_poisoned = lazy_cond(
        all_in_batch((least >= 0) & (most < limit)),
        lambda: vary_like(jnp.zeros(reduced_shape(values.shape, axes, True), bool), values),
        lambda: (((index < 0) | (index >= limit)) & (values != 0)).any(axes, keepdims=True),
    )
    return jnp.where(is_poisoned, jnp.nan, x)


def scatter_add(
    x: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    size: Size,
    is_strict: bool = False,
    **_: Any,
) -> Array:
    """The XLA implementation of the step `scatter_add`.

    In a long scatter, an element that gets very many terms collects them in partial sums first.
    """
    x = poisoned_by_dropped(x, index, values, axis, size) if is_strict else x
    terms, x = index.shape[axis], jnp.broadcast_to(x, with_size(values.shape, axis, size))
    if not is_long(terms, x.dtype):
        return scatter(x, index, values, axis=axis, kind="add")
    for i, length in enumerate(index.shape):
        if i != axis and length != 1:
            of_item = functools.partial(scatter_add, axis=axis - (i < axis), size=size)
            return jax.vmap(of_item, i, i)(x, index, values)
    sums = partial_sums(count_indices(index.ravel(), size), terms)
    rows = sums.row_of(index.ravel(), lax.iota(jnp.int32, terms))
    x, values = jnp.moveaxis(x, axis, 0), jnp.moveaxis(values, axis, 0)
    return jnp.moveaxis(sums.total(sums.add(sums.with_spare_rows(x), rows, values)), 0, axis)
