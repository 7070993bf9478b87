"""The steps `gather` and `scatter_add`, each of which is the other's transpose.

`x` is inexact and not empty. `index` has the rank of `x`, and along each axis other than `axis` it
has the size of `x` or size 1. To poison a value is to set it to NaN because an index is out of
range.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast, widen
from jaxops._core.indices import size_like
from jaxops._core.sizes import Size, with_size
from jaxops._core.steps import Step, fold_batch, step
from jaxops._core.surrogates import with_transpose_of
from jaxops._steps.indexing import native, xla


def gather_broadcasting(
    take: Callable[[Array, Array], Array], x: Array, index: Array, axis: int
) -> Array:
    """`take(x, index)`, where `x` may have size 1 along axes on which `index` does not.

    Those axes of `index` are folded into `axis`, so that `x` need not be broadcast.
    """
    broadcast_axes = [
        i for i in range(x.ndim) if i != axis and x.shape[i] == 1 and index.shape[i] != 1
    ]
    if not broadcast_axes:
        return take(x, index)
    joined = sorted([*broadcast_axes, axis])
    order = [
        j for i in range(x.ndim) if i not in broadcast_axes for j in (joined if i == axis else [i])
    ]
    shape = tuple(1 if i in broadcast_axes else size for i, size in enumerate(index.shape))
    count = math.prod(index.shape[i] for i in joined)
    found = take(x, index.transpose(order).reshape(with_size(shape, axis, count)))
    found = found.reshape([(index if i in joined else x).shape[i] for i in order])
    return found.transpose([order.index(i) for i in range(x.ndim)])


def _batch_gather(
    step: Step, items: Size, mapped: Any, x: Array, index: Array, *, axis: int, **options: Any
) -> Array:
    if mapped[0]:
        return step(x, index if mapped[1] else index[None], axis=axis + 1, **options)
    # A shared `x` keeps its shape. After a reshape, XLA would not scatter its gradient straight
    # into a loop's total.
    found = step(x, fold_batch(index, mapped[1], items, axis), axis=axis, **options)
    shape = (*x.shape[:axis], items, index.shape[axis + mapped[1]], *x.shape[axis + 1 :])
    return jnp.moveaxis(found.reshape(shape), axis, 0)


def _gather_backward(
    g: Array,
    _: Any,
    x: Array,
    index: Array,
    *,
    axis: int,
    poisons: bool,
    dense_gradient: bool = False,
    **__: Any,
) -> tuple[Array, None]:
    shape = x.shape
    is_sparse = not dense_gradient and xla.is_sparse(shape, index.shape[axis], axis)

    def plain(g: Array, index: Array, **options: Any) -> Array:
        # A whole table keeps a sparse scatter in XLA, where a loop adds it straight to its total.
        zeros = jnp.zeros(shape if is_sparse else (1,) * g.ndim, g.dtype)
        return scatter_add(zeros, index, g, axis=axis, size=shape[axis], poisons=poisons, **options)

    def guarded(g: Array, index: Array) -> Array:
        if is_sparse:
            # To avoid a pass over the table, poison only one row. Take the middle one, since those
            # at the ends are often padding.
            is_bad = index >= size_like(shape[axis], index)
            row = jnp.where(is_bad, size_like(shape[axis] // 2, index), index)
            return plain(jnp.where(is_bad & (g != 0), jnp.nan, g), row)
        return plain(g, index, is_strict=True)

    add = functools.partial(with_transpose_of, plain, guarded) if poisons else plain
    return cast(add(widen(g), index), x.dtype), None


def _gather_tangent(dx: Array, _: None, *, args: Any, **options: Any) -> Array:
    fill = options["fill"] if options["poisons"] else 0
    return gather(dx, args[1], **options | {"fill": fill, "is_tangent": True})


@step(
    [native.GATHER, Implementation("plain", xla.gather)],
    batch=_batch_gather,
    merge_avoids_copies=lambda *_, **__: True,
    backward=_gather_backward,
    tangent=_gather_tangent,
    is_linear=lambda *_, **__: True,
    shows_nan=False,
)
def gather(
    x: Array,
    index: Array,
    *,
    axis: int,
    fill: Any,
    poisons: bool,
    dense_gradient: bool = False,
    is_stored: bool = True,
    is_tangent: bool = False,
) -> Any:
    """The selected elements, or `fill` for an index out of range.

    With `poisons`, `fill` is NaN, and such an index gives NaN in the derivatives too. The last
    three options change only speed and memory: see the kernel's `is_faster` for `is_tangent`, and
    `along_axis.gather` for the others.
    """
    return jax.ShapeDtypeStruct(with_size(x.shape, axis, index.shape[axis]), x.dtype)


def _batch_scatter(
    step: Step,
    items: Size,
    mapped: Any,
    x: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    **options: Any,
) -> Array:
    x, values = (
        a if flag else jnp.broadcast_to(a, (items, *a.shape))
        for a, flag in zip((x, values), mapped[::2], strict=True)
    )
    return step(x, index if mapped[1] else index[None], values, axis=axis + 1, **options)


def _scatter_backward(
    g: Array,
    _: Any,
    __: Array,
    index: Array,
    ___: Array,
    *,
    live: Any,
    axis: int,
    size: Size,
    poisons: bool,
) -> tuple[Array, None, Array | None]:
    fill = jnp.nan if poisons else 0
    return g, None, gather(g, index, axis=axis, fill=fill, poisons=poisons) if live[2] else None


def _scatter_tangent(dx: Any, _: None, dvalues: Any, *, args: Any, **options: Any) -> Array:
    x, index, __ = args
    if dvalues is None:
        return dx
    return scatter_add(jnp.zeros_like(x) if dx is None else dx, index, dvalues, **options)


@step(
    [native.SCATTER_ADD, Implementation("plain", xla.scatter_add)],
    batch=_batch_scatter,
    backward=_scatter_backward,
    tangent=_scatter_tangent,
    is_linear=lambda *_, **__: True,
    shows_nan=False,
)
def scatter_add(
    x: Array,
    index: Array,
    values: Array,
    *,
    axis: int,
    size: Size,
    poisons: bool,
    is_strict: bool = False,
) -> Any:
    """`x` with `values` added to the selected elements, accurately however many indices repeat.

    A value whose index is out of range is dropped. With `poisons`, its gradient is NaN. The result
    has this `size` along the axis. An `x` that has no derivative may be broadcast to it.

    With `is_strict`, such a value poisons all that its list of indices could reach, unless it is 0.
    The step then has no derivative.
    """
    return jax.ShapeDtypeStruct(with_size(values.shape, axis, size), x.dtype)
