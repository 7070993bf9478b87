"""Ops that keep an array's elements and change its shape."""

from __future__ import annotations

import math

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike, as_array, as_sizes
from jaxops._core.asserts import assert_min_rank
from jaxops._core.axes import as_axis, reduced_shape
from jaxops._core.dtype_arguments import as_dtype, as_exact_dtype
from jaxops._core.dtypes import DType
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape, with_size
from jaxops._core.staging import compiled


def _resolve_shape(old: Shape, asked: Shape) -> Shape:
    def refuse(reason: str) -> ValueError:
        return error(ValueError, f"cannot reshape x of shape {old} to shape {asked}: {reason}.")

    if asked.count(-1) > 1:
        raise refuse("only one size may be -1")
    new = asked
    if 0 not in old:
        if 0 in asked[len(old) :]:
            raise refuse("a 0 copies a size of x, and x has no axis at that place")
        new = tuple(old[i] if size == 0 else size for i, size in enumerate(asked))
    if -1 in new:
        total = math.prod(size for size in old if size != 0 or 0 not in new)
        known = math.prod(size for size in new if size not in (0, -1))
        if total % known != 0:
            raise refuse(f"{total} elements do not divide by {known}")
        new = with_size(new, new.index(-1), total // known)
    if math.prod(new) != math.prod(old):
        raise refuse(f"x has {math.prod(old)} elements, not {math.prod(new)}")
    return new


@op
def reshape(x: ArrayLike, shape: IntsLike, name: str | None = None) -> Array:
    """The elements of `x`, in row-major order, in a new shape.

    Args:
        x: An array of any dtype.
        shape: Static. One size may be -1, to be inferred. A 0 copies the size of `x` at that
            position, unless `x` is empty: then 0 means 0, and a -1 beside it is inferred from the
            sizes that are not 0.

    Returns:
        An array of `shape`.

    Examples:
        >>> jaxops.reshape(jnp.ones((2, 3, 4)), [0, -1]).shape
        (2, 12)
        >>> jaxops.reshape(jnp.ones((0, 3, 4)), [0, -1]).shape
        (0, 12)
    """
    x = as_array(x, "x")
    return compiled(lax.reshape)(
        x, new_sizes=_resolve_shape(x.shape, as_sizes(shape, "shape", minimum=-1))
    )


@op
def assign(x: ArrayLike, name: str | None = None) -> Array:
    """A copy of `x` that gradients pass through. Nothing is static, and `x` may be empty.

    Arrays are immutable, so Paddle's `output` argument is left out.

    Args:
        x: An array of any dtype, a scalar or a nested list.

    Returns:
        A JAX array of the same shape that shares no memory with `x`.

    Examples:
        >>> jaxops.assign([[1, 2], [3, 4]]).tolist()
        [[1, 2], [3, 4]]
    """
    # On CPU a JAX array may share a NumPy array's memory, and be read after this call returns.
    return jnp.copy(as_array(x.copy() if isinstance(x, np.ndarray) else x, "x"))


@op
def flatten(
    x: ArrayLike, start_axis: IntLike = 0, stop_axis: IntLike = -1, name: str | None = None
) -> Array:
    """Merge a run of axes into one, which is empty if any of them is.

    Args:
        x: An array of any dtype. A scalar gives shape (1,).
        start_axis: Static. The first axis of the run.
        stop_axis: Static. Its last axis, inclusive.

    Returns:
        An array in which one axis, of the product of their sizes, replaces those axes.

    Examples:
        >>> jaxops.flatten(jnp.ones((2, 3, 4)), start_axis=1).shape
        (2, 12)
    """
    x = as_array(x, "x")
    start, stop = as_axis(start_axis, x.ndim, "start_axis"), as_axis(stop_axis, x.ndim, "stop_axis")
    if start > stop:
        raise error(
            ValueError,
            f"start_axis {start} must not come after stop_axis {stop}, for x of shape {x.shape}.",
        )
    merged = math.prod(x.shape[start : stop + 1])
    return compiled(lax.reshape)(x, new_sizes=(*x.shape[:start], merged, *x.shape[stop + 1 :]))


@op
def unflatten(x: ArrayLike, axis: IntLike, shape: IntsLike, name: str | None = None) -> Array:
    """Split one axis into several. Any size may be 0.

    Args:
        x: An array of any dtype, at least 1-D.
        axis: Static. The axis to split.
        shape: Static. Sizes whose product is that of `axis`; one may be -1, to be inferred. Unlike
            in Paddle and in `reshape`, a 0 always means 0.

    Returns:
        An array in which `shape` replaces `axis`.

    Examples:
        >>> jaxops.unflatten(jnp.ones((2, 12)), 1, [3, -1]).shape
        (2, 3, 4)
    """
    x, asked = as_array(x, "x"), as_sizes(shape, "shape", minimum=-1)
    assert_min_rank(x, "x", 1)
    axis, sizes = as_axis(axis, x.ndim), asked
    known = math.prod(size for size in asked if size != -1)
    if -1 in asked and known != 0:
        sizes = with_size(asked, asked.index(-1), x.shape[axis] // known)
    if -1 in sizes or math.prod(sizes) != x.shape[axis]:
        raise error(
            ValueError,
            f"shape {asked} must multiply to {x.shape[axis]}, the size of axis {axis} of x. It may "
            "hold one -1, but not beside a 0.",
        )
    return compiled(lax.reshape)(x, new_sizes=(*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


@op
def squeeze(x: ArrayLike, axis: IntsLike | None = None, name: str | None = None) -> Array:
    """Remove axes of size 1.

    Args:
        x: An array of any dtype.
        axis: Static. The axes to remove; by default all of size 1. As in Paddle, an axis of
            another size, 0 and symbolic sizes included, is left alone.

    Returns:
        `x` without those axes.

    Examples:
        >>> jaxops.squeeze(jnp.ones((1, 3, 1)), axis=[0, 1]).shape
        (3, 1)
    """
    x = as_array(x, "x")
    given = [] if axis is None else [as_axis(item, x.ndim) for item in as_sizes(axis, "axis")]
    axes = tuple(i for i, size in enumerate(x.shape) if size == 1 and (i in given or not given))
    return compiled(lax.reshape)(x, new_sizes=reduced_shape(x.shape, axes, keepdim=False))


@op
def unsqueeze(x: ArrayLike, axis: IntsLike, name: str | None = None) -> Array:
    """Insert axes of size 1.

    Args:
        x: An array of any dtype, possibly empty.
        axis: Static. Where to insert. Several are inserted one after another, each counted in
            the shape that the earlier ones left.

    Returns:
        `x` with one more axis for each entry of `axis`.

    Examples:
        >>> jaxops.unsqueeze(jnp.ones((2, 3)), [0, -1]).shape
        (1, 2, 3, 1)
    """
    x = as_array(x, "x")
    shape = list(x.shape)
    for item in as_sizes(axis, "axis"):
        shape.insert(as_axis(item, len(shape) + 1), 1)
    return compiled(lax.reshape)(x, new_sizes=tuple(shape))


@op
def clone(x: ArrayLike, name: str | None = None) -> Array:
    """`assign` under another name.

    Examples:
        >>> jaxops.clone([1, 2]).tolist()
        [1, 2]
    """
    return assign(x)


@op
def view(x: ArrayLike, shape_or_dtype: IntsLike | DTypeLike, name: str | None = None) -> Array:
    """`x` in another shape, or its bits read as another dtype. No memory is shared.

    Args:
        x: An array of any dtype, possibly empty.
        shape_or_dtype: Static. A shape as in `reshape`, or a dtype. Bits have no gradient, and a
            dtype of another width changes the size of the last axis.

    Returns:
        An array of that shape or dtype.

    Examples:
        >>> jaxops.view([1.0], "int32").tolist()
        [1065353216]
    """
    x = as_array(x, "x")
    if not isinstance(shape_or_dtype, (str, np.dtype, type)):
        return reshape(x, as_sizes(shape_or_dtype, "shape_or_dtype", minimum=-1))
    dtype = as_exact_dtype(shape_or_dtype)
    if dtype != as_dtype(dtype, None):
        raise error(TypeError, f"a view as {dtype} needs jax_enable_x64.")
    row = (x.shape[-1] if x.ndim else 1) * x.dtype.itemsize
    if row % dtype.itemsize != 0 or (not x.ndim and row != dtype.itemsize):
        raise error(
            ValueError,
            f"cannot view x of shape {x.shape} and dtype {x.dtype} as {dtype}: its last axis holds "
            f"{row} bytes, and an element needs {dtype.itemsize}.",
        )
    return x if dtype == x.dtype else _reinterpret(x, dtype=dtype)


@compiled
def _reinterpret(x: Array, *, dtype: DType) -> Array:
    return lax.stop_gradient(x).view(dtype)


@op
def view_as(x: ArrayLike, other: ArrayLike, name: str | None = None) -> Array:
    """The elements of `x` in the shape of `other`. Nothing is static.

    Args:
        x: An array of any dtype, possibly empty.
        other: An array of as many elements. Its values are not read.

    Returns:
        An array of the shape of `other`.

    Examples:
        >>> jaxops.view_as([1, 2], [[0], [0]]).tolist()
        [[1], [2]]
    """
    x, other = as_array(x, "x"), as_array(other, "other")
    if x.size != other.size:
        raise error(
            ValueError,
            f"x of shape {x.shape} and other of shape {other.shape} must hold as many elements.",
        )
    return compiled(lax.reshape)(x, new_sizes=other.shape)
