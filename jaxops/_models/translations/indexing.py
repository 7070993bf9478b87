"""Reading and writing by indices and masks."""

from typing import Any

import jax
from jax import Array

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._models.operands import MaybeKnown, OneSize, Tensor, Tensors, as_data
from jaxops._models.registry import translates


def _known_mask(mask: Any) -> Any:
    """A mask whose count is a size. Under `grad` without `jit`, floats become concrete."""
    mask = as_data(mask)
    mask = jax.lax.stop_gradient(mask) if is_traced(mask) else mask
    if is_traced(mask):
        raise ValueError(
            "the number of selected elements depends on the values of the inputs, but under jit it "
            "must be known. Call the model without jit, or cut it before this op."
        )
    return mask


@translates("gather")
def gather(x: Tensor, index: Tensor, axis: OneSize) -> Array:
    """Slices along an axis."""
    return jaxops.gather(x, index, axis)


@translates("gather_nd")
def gather_nd(x: Tensor, index: Tensor) -> Array:
    """Slices by coordinates."""
    return jaxops.gather_nd(x, index)


@translates("index_select")
def index_select(x: Tensor, index: Tensor, *, axis: int) -> Array:
    """Slices along an axis, which stays."""
    return jaxops.index_select(x, index, axis)


@translates("index_sample")
def index_sample(x: Tensor, index: Tensor) -> Array:
    """Elements of each row."""
    return jaxops.index_sample(x, index)


@translates("take_along_axis")
def take_along_axis(x: Tensor, indices: Tensor, *, axis: int) -> Array:
    """Any broadcasting was saved as ops before this one."""
    return jaxops.take_along_axis(x, indices, axis, broadcast=False)


@translates("multiplex")
def multiplex(candidates: Tensors, index: Tensor) -> Array:
    """Each row from the candidate that `index` names."""
    rows = jaxops.arange(index.shape[0], dtype=index.dtype)
    coordinates = jaxops.stack([jaxops.flatten(index), rows], 1)
    return jaxops.gather_nd(jaxops.stack(candidates), coordinates)


@translates("put_along_axis")
def put_along_axis(
    x: Tensor, indices: Tensor, values: Tensor, *, axis: int, reduce: str, include_self: bool = True
) -> Array:
    """Any broadcasting was saved as ops before this one."""
    return jaxops.put_along_axis(x, indices, values, axis, reduce, include_self, broadcast=False)


@translates("scatter")
def scatter(x: Tensor, index: Tensor, updates: Tensor, *, overwrite: bool) -> Array:
    """Replace rows."""
    return jaxops.scatter(x, index, updates, overwrite)


@translates("scatter_nd_add")
def scatter_nd_add(x: Tensor, index: Tensor, updates: Tensor) -> Array:
    """Add to slices by coordinates."""
    return jaxops.scatter_nd_add(x, index, updates)


@translates("index_add")
def index_add(x: Tensor, index: Tensor, value: Tensor, *, axis: int) -> Array:
    """Add to slices along an axis."""
    return jaxops.index_add(x, index, axis, value)


@translates("index_put")
def index_put(x: Tensor, indices: MaybeKnown, value: Tensor, *, accumulate: bool) -> Array:
    """`x[*indices] = value`. One mask may be traced, if all that it selects get the same value."""
    indices = [
        jaxops.reshape(index, [1]) if index.dtype == bool and not index.ndim else index
        for index in as_data(indices)
    ]
    if len(indices) == 1 and indices[0].dtype == bool:
        rest = x.ndim - indices[0].ndim
        if value.ndim > rest and value.shape[0] == 1:
            value = jaxops.squeeze(value, 0)
        if value.ndim <= rest:
            return jaxops.index_put(x, indices, value, accumulate)
    indices = [_known_mask(index) if index.dtype == bool else index for index in indices]
    return jaxops.index_put(x, indices, value, accumulate)


@translates("where_", writes={0: 1})
@translates("where", writes={})
def where(condition: Tensor, x: Tensor, y: Tensor) -> Array:
    """In place it overwrites `x`, not its first operand."""
    return jaxops.where(condition, x, y)


@translates("masked_fill")
def masked_fill(x: Tensor, mask: Tensor, value: Tensor) -> Array:
    """The value takes the dtype of `x`."""
    return jaxops.masked_fill(x, mask, value)


@translates("masked_select")
def masked_select(x: Tensor, mask: MaybeKnown) -> Array:
    """The elements under a mask."""
    return jaxops.masked_select(x, _known_mask(mask))


@translates("nonzero")
def nonzero(x: MaybeKnown) -> Any:
    """The coordinates of the elements that are not 0."""
    return jaxops.nonzero(_known_mask(x))
