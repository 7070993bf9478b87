"""Reading and writing along one axis: the form that every indexing op is brought into.

`index` has the rank of `x`. Along each other axis it has the size of `x`, or size 1, in which case
whole slices move at once. It is resolved: an index out of range equals the axis's size.

Both are hidden from checkify by `standing_for`, since it crashes on some, and flags an index that
is meant to be dropped. It sees the user's own indices in `resolve`.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.careful import standing_for
from jaxops._core.dtypes import cast, is_inexact, widen
from jaxops._core.faults import drops_faults, poison_of
from jaxops._core.indices import signed, size_like
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Shape, Size, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.long_sums import lane_of, lanes_for
from jaxops._numerics.ranges import everywhere
from jaxops._numerics.workarounds import unfoldable

_SCATTERS = {
    "add": lax.scatter_add,
    "mul": lax.scatter_mul,
    "max": lax.scatter_max,
    "min": lax.scatter_min,
}


class _Layout(NamedTuple):
    """The fields of XLA's gather and scatter dimension numbers, which agree in order."""

    window: tuple[int, ...]
    collapsed: tuple[int, ...]
    indexed: tuple[int, ...]
    batch: tuple[int, ...]
    index_batch: tuple[int, ...]


def _layout(shape: Shape, index: Array, axis: int) -> tuple[_Layout, Array]:
    """How `index` addresses an array of `shape`, and the index in the form that XLA takes."""
    window = tuple(i for i in range(index.ndim) if i != axis and index.shape[i] == 1)
    varying = [i for i in range(index.ndim) if i not in window]
    batch = tuple(i for i in varying if i != axis and shape[i] != 1)
    collapsed = tuple(i for i in varying if i not in batch)
    layout = _Layout(window, collapsed, (axis,), batch, tuple(map(varying.index, batch)))
    return layout, index.reshape(*(index.shape[i] for i in varying), 1)


def selection_shape(shape: Shape, index_shape: Shape, axis: int) -> Shape:
    """The shape of what an index selects."""
    sizes = enumerate(zip(shape, index_shape, strict=True))
    return tuple(own if i != axis and given == 1 else given for i, (own, given) in sizes)


def gather(x: Array, index: Array, axis: int, fill: Any = 0) -> Array:
    """The selected elements, and `fill` for an index out of range."""
    shape = selection_shape(x.shape, index.shape, axis)
    if 0 in shape or 0 in x.shape:
        return jnp.full(shape, fill, x.dtype)
    take = functools.partial(_gather, axis=axis, fill=fill)
    return standing_for(take, take, x, index)


def _gather(x: Array, index: Array, *, axis: int, fill: Any) -> Array:
    layout, starts = _layout(x.shape, index, axis)
    sizes = tuple(size if i in layout.window else 1 for i, size in enumerate(x.shape))
    numbers = lax.GatherDimensionNumbers(*layout)
    return lax.gather(x, starts, numbers, sizes, mode="fill", fill_value=fill)


def scatter(x: Array, index: Array, values: Array, axis: int, kind: str) -> Array:
    """Combine `values` into the selected elements. To "set", the indices must be distinct."""
    if 0 in values.shape or 0 in x.shape:
        return x
    plain = functools.partial(_scatter, axis=axis, kind=kind)
    if kind != "add":
        return standing_for(plain, plain, x, index, values)
    careful = functools.partial(_add_in_lanes, axis=axis)
    return standing_for(plain, careful, x, index, values, linear=True)


def _scatter(x: Array, index: Array, values: Array, *, axis: int, kind: str) -> Array:
    layout, starts = _layout(x.shape, index, axis)
    numbers = lax.ScatterDimensionNumbers(*layout)
    if kind == "set":
        return lax.scatter(x, starts, values, numbers, mode="drop", unique_indices=True)
    return _SCATTERS[kind](x, starts, values, numbers, mode="drop")


def _add_in_lanes(x: Array, index: Array, values: Array, *, axis: int) -> Array:
    size = x.shape[axis]
    lanes = lanes_for(index.shape[axis], size, x.dtype)
    if lanes == 1:
        return _scatter(x, index, values, axis=axis, kind="add")
    index = index * lanes + lane_of(lax.broadcasted_iota(index.dtype, index.shape, axis), lanes)
    zeros = vary_like(jnp.zeros(with_size(x.shape, axis, size * lanes), x.dtype), values)
    sums = _scatter(zeros, index, values, axis=axis, kind="add")
    return x + sums.reshape(*x.shape[:axis], size, lanes, *x.shape[axis + 1 :]).sum(axis + 1)


def _read_backward(
    g: Array, _: Array, x: Array, index: Array, *, axis: int, poisons: bool
) -> tuple[Array, None]:
    shape = x.shape

    def added_to(start: Any, g: Array, index: Array) -> Array:
        return scatter(vary_like(jnp.full(shape, start, g.dtype), g), index, g, axis, "add")

    def careful(g: Array, index: Array) -> Array:
        is_sound = index < size_like(shape[axis], index)
        is_used = lax.cond(
            everywhere(is_sound),
            lambda: vary_like(jnp.array(False), g),
            lambda: (~is_sound & (g != 0)).any(),
        )
        return added_to(jnp.where(is_used, jnp.nan, 0), g, index)

    plain = functools.partial(added_to, 0)
    gradient = standing_for(plain, careful, widen(g), index) if poisons else plain(widen(g), index)
    return cast(gradient, x.dtype), None


@gradient_rule(_read_backward)
def _read(x: Array, index: Array, *, axis: int, poisons: bool) -> Array:
    return gather(x, index, axis, poison_of(x.dtype) if poisons or is_inexact(x.dtype) else 0)


def read(x: Array, index: Array, *, axis: int) -> Array:
    """`gather` with a gradient that adds up in float32. An index out of range reads NaN or 0."""
    return _read(x, index, axis=axis, poisons=False)


def read_checked(x: Array, index: Array, *, axis: int) -> Array:
    """`read` for the user's own index. A bad one poisons its element, and the gradient if used."""
    return _read(x, index, axis=axis, poisons=not drops_faults())


def resolve(index: Array, size: Size) -> Array:
    """Count negative indices from the end, and turn those out of range into `size`."""
    index = signed(unfoldable(index))
    limit = size_like(size, index)
    index = jnp.where(index < 0, index + limit, index)
    if size != 0:  # Dead code, by which checkify's index checks see a bad index.
        jnp.zeros(size, bool).at[index].get(mode="fill", wrap_negative_indices=False)
    return jnp.where((index >= 0) & (index < limit), index, limit)


def slice_index(index: Array, shape: Shape, axis: int) -> Array:
    """A list of positions as an along-axis index that moves whole slices."""
    return resolve(index, shape[axis]).reshape(with_size((1,) * len(shape), axis, index.size))


@compiled
def take_slices(
    x: Array, index: Array, *, axis: int, index_shape: Shape, is_checked: bool = False
) -> Array:
    """Slices picked along `axis`, which gives way to axes of `index_shape`."""
    picked = (read_checked if is_checked else read)(x, slice_index(index, x.shape, axis), axis=axis)
    return picked.reshape((*x.shape[:axis], *index_shape, *x.shape[axis + 1 :]))


def resolve_label(label: Array, size: Size) -> Array:
    """`resolve` for labels and ids, of which a negative one is out of range."""
    label = signed(label)
    return resolve(jnp.where(label < 0, size_like(size, label), label), size)
