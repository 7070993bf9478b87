"""Ops that reshape, join, cut, repeat or reorder tensors."""

from collections.abc import Callable
from typing import Any

from jax import Array

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._models.operands import (
    MaybeKnown,
    OneSize,
    ShapeOnly,
    Sizes,
    Tensor,
    Tensors,
    as_data,
    as_known_list,
)
from jaxops._models.registry import translates


def _with_sizes(function: Callable[..., Array]) -> Callable[..., Array]:
    def translation(x: Tensor, sizes: Sizes) -> Array:
        return function(x, sizes)

    return translation


def _of_list(function: Callable[..., list[Array]]) -> Callable[..., list[Array]]:
    def translation(tensors: Tensors) -> list[Array]:
        return function(tensors)

    return translation


def _triangle(function: Callable[..., Array]) -> Callable[..., Array]:
    def translation(x: Tensor, *, diagonal: int) -> Array:
        return function(x, diagonal)

    return translation


for _name in ("reshape", "squeeze", "unsqueeze", "expand", "tile"):
    translates(_name)(_with_sizes(getattr(jaxops, _name)))
for _name in ("meshgrid", "broadcast_tensors"):
    translates(_name)(_of_list(getattr(jaxops, _name)))
for _name in ("tril", "triu"):
    translates(_name)(_triangle(getattr(jaxops, _name)))


@translates("flatten")
def flatten(x: Tensor, *, start_axis: int, stop_axis: int) -> Array:
    """Merge a run of axes."""
    return jaxops.flatten(x, start_axis, stop_axis)


@translates("transpose")
def transpose(x: Tensor, *, perm: tuple[int, ...]) -> Array:
    """Reorder the axes."""
    return jaxops.transpose(x, perm)


@translates("expand_as")
def expand_as(x: Tensor, y: ShapeOnly, *, target_shape: tuple[int, ...]) -> Array:
    """The saved shape counts only without `y`."""
    return jaxops.expand(x, target_shape if y is None else y.shape)


@translates("concat")
def concat(tensors: Tensors, axis: OneSize) -> Array:
    """Join along an axis."""
    return jaxops.concat(tensors, axis)


@translates("stack")
def stack(tensors: Tensors, *, axis: int) -> Array:
    """Join along a new axis."""
    return jaxops.stack(tensors, axis)


@translates("split")
def split(x: Tensor, sections: Sizes, axis: OneSize) -> list[Array]:
    """Cut into parts of given sizes."""
    return jaxops.split(x, sections, axis)


@translates("split_with_num")
def split_with_num(x: Tensor, axis: OneSize, *, num: int) -> list[Array]:
    """Cut into equal parts."""
    return jaxops.split(x, num, axis)


@translates("unbind", "unstack")
def unstack(x: Tensor, *, axis: int, num: int = 0) -> list[Array]:
    """A `num` of 0 leaves the number of slices open."""
    return jaxops.unstack(x, axis, num or None)


@translates("flip")
def flip(x: Tensor, *, axis: tuple[int, ...]) -> Array:
    """Reverse some axes."""
    return jaxops.flip(x, axis)


@translates("roll")
def roll(x: Tensor, shifts: MaybeKnown, *, axis: tuple[int, ...]) -> Array:
    """The shifts may be traced. Without axes, the flattened tensor is rolled."""
    steps: Any = as_data(shifts) if is_traced(shifts) else as_known_list(shifts, "shifts")
    return jaxops.roll(x, steps, axis)


@translates("repeat_interleave")
def repeat_interleave(x: Tensor, *, repeats: int, axis: int, output_size: int = -1) -> Array:
    """Repeat each slice equally often. An `output_size` of -1 is none."""
    size = output_size if output_size > 0 else None
    return jaxops.repeat_interleave(x, repeats, axis, output_size=size)


@translates("repeat_interleave_with_tensor_index")
def repeat_interleave_by(
    x: Tensor, repeats: MaybeKnown, *, axis: int, output_size: int = -1
) -> Array:
    """The repeats may be traced if the result's size is given."""
    if output_size > 0:
        return jaxops.repeat_interleave(x, as_data(repeats), axis, output_size=output_size)
    counts = as_known_list(repeats, "repeats")
    return jaxops.repeat_interleave(x, counts[0] if len(counts) == 1 else counts, axis)


@translates("diag")
def diag(x: Tensor, *, offset: int, padding_value: float) -> Array:
    """The padding is saved as a float, even for integers."""
    padding = int(padding_value) if x.dtype.kind in "iu" else padding_value
    return jaxops.diag(x, offset, padding)


@translates("diag_embed")
def diag_embed(x: Tensor, *, offset: int, dim1: int, dim2: int) -> Array:
    """Matrices with vectors on a diagonal."""
    return jaxops.diag_embed(x, offset, dim1, dim2)


@translates("diagonal")
def diagonal(x: Tensor, *, offset: int, axis1: int, axis2: int) -> Array:
    """The diagonals across two axes."""
    return jaxops.diagonal(x, offset, axis1, axis2)


@translates("fill_diagonal_tensor")
def fill_diagonal_tensor(x: Tensor, y: Tensor, *, offset: int, dim1: int, dim2: int) -> Array:
    """`x` with `y` in place of what `diagonal` would read."""
    steps = jaxops.arange(jaxops.diagonal(x, offset, dim1, dim2).shape[-1])
    places = [jaxops.add(steps, max(-offset, 0)), jaxops.add(steps, max(offset, 0))]
    matrices, diagonals = jaxops.moveaxis(x, [dim1, dim2], [0, 1]), jaxops.moveaxis(y, -1, 0)
    return jaxops.moveaxis(jaxops.index_put(matrices, places, diagonals), [0, 1], [dim1, dim2])
