"""Joining arrays, and cutting them apart."""

from __future__ import annotations

from collections.abc import Sequence

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    IntsLike,
    as_array,
    as_arrays,
    as_int,
    as_sizes,
)
from jaxops._core.asserts import assert_axis_size, assert_min_rank, assert_rank, assert_shape
from jaxops._core.axes import as_axis
from jaxops._core.broadcasting import with_rank
from jaxops._core.dtypes import DType, cast, common_dtype
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape, Size, is_static, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicating_shared_halves


@op
def stack(x: Sequence[ArrayLike], axis: IntLike = 0, name: str | None = None) -> Array:
    """Join arrays along a new axis.

    Args:
        x: A list of k arrays of one shape, which may be empty. Unlike in Paddle, mixed dtypes
            are promoted.
        axis: Static. The new axis's position in the result.

    Returns:
        An array with an axis of size k inserted.

    Examples:
        >>> jaxops.stack([[1, 2], [3, 4]], axis=1).tolist()
        [[1, 3], [2, 4]]
    """
    first, *others = arrays = as_arrays(x, "x")
    for i, array in enumerate(others, 1):
        assert_shape(array, f"x[{i}]", first.shape, "like x[0]")
    axis = as_axis(axis, first.ndim + 1)
    return _join(*arrays, axis=axis, new_axis=True, dtype=common_dtype(*arrays))


@op
def concat(x: Sequence[ArrayLike], axis: IntLike = 0, name: str | None = None) -> Array:
    """Join arrays along an existing axis.

    Args:
        x: A list of arrays whose shapes differ only along `axis`; empty ones must fit too.
            Unlike in Paddle, mixed dtypes are promoted.
        axis: Static. The axis to join along.

    Returns:
        An array whose size along `axis` is the sum of theirs.

    Examples:
        >>> jaxops.concat([[1, 2], [3]]).tolist()
        [1, 2, 3]
    """
    first, *others = arrays = as_arrays(x, "x")
    assert_min_rank(first, "x[0]", 1)
    axis = as_axis(axis, first.ndim)
    for i, array in enumerate(others, 1):
        assert_rank(array, f"x[{i}]", first.ndim)
        for other, size in enumerate(first.shape):
            if other != axis and array.shape[other] != size:
                reason = f"to join x[0] of shape {first.shape} along axis {axis}"
                assert_axis_size(array, f"x[{i}]", other, size, reason)
    return _join(*arrays, axis=axis, new_axis=False, dtype=common_dtype(*arrays))


@op
def hstack(x: Sequence[ArrayLike], name: str | None = None) -> Array:
    """Join arrays along axis 1, or vectors end to end. Nothing is static.

    Args:
        x: A list of arrays as in `concat`, possibly empty ones. A scalar counts as a vector of 1.

    Returns:
        An array in the promoted dtype, at least 1-D.

    Examples:
        >>> jaxops.hstack([[1, 2], 3]).tolist()
        [1, 2, 3]
        >>> jaxops.hstack([[[1], [2]], [[3], [4]]]).tolist()
        [[1, 3], [2, 4]]
    """
    arrays = [with_rank(array, max(array.ndim, 1)) for array in as_arrays(x, "x")]
    return concat(arrays, 0 if arrays[0].ndim == 1 else 1)


@op
def vstack(x: Sequence[ArrayLike], name: str | None = None) -> Array:
    """Join arrays along axis 0. Nothing is static.

    Args:
        x: A list of arrays as in `concat`, possibly empty ones. A vector or a scalar counts as a
            matrix of one row.

    Returns:
        An array in the promoted dtype, at least 2-D.

    Examples:
        >>> jaxops.vstack([[1, 2], [[3, 4], [5, 6]]]).tolist()
        [[1, 2], [3, 4], [5, 6]]
    """
    return concat([with_rank(array, max(array.ndim, 2)) for array in as_arrays(x, "x")])


@compiled
@replicating_shared_halves
def _join(*arrays: Array, axis: int, new_axis: bool, dtype: DType) -> Array:
    """The arrays side by side along an existing or a new axis."""
    return (jnp.stack if new_axis else jnp.concatenate)([cast(x, dtype) for x in arrays], axis)


def _section_sizes(given: IntsLike, total: Size) -> Shape:
    def refuse(reason: str) -> ValueError:
        return error(ValueError, f"num_or_sections cannot split an axis of size {total}: {reason}.")

    if not isinstance(given, (list, tuple, range)) and getattr(given, "ndim", 0) == 0:
        count = as_int(given, "num_or_sections")
        if count < 1 or total % count != 0:
            raise refuse(f"expected a positive divisor or a list of sizes, got {count}")
        return (total // count,) * count
    sizes = as_sizes(given, "num_or_sections", minimum=-1)
    if sizes.count(-1) > 1 or not sizes:
        raise refuse(f"expected some sizes with at most one -1, got {sizes}")
    known = sum(size for size in sizes if size != -1)
    if surely_less(total, known) if -1 in sizes else known != total:
        raise refuse(f"the sizes {sizes} add up to {known}")
    return tuple(total - known if size == -1 else size for size in sizes)


@op
def split(
    x: ArrayLike, num_or_sections: IntsLike, axis: IntLike = 0, name: str | None = None
) -> list[Array]:
    """Cut `x` into consecutive parts, which may be empty.

    Args:
        x: An array of any dtype, at least 1-D.
        num_or_sections: Static. How many equal parts to make, or a list of their sizes, of
            which one may be -1 for the rest. These are sizes, not NumPy's cut points.
        axis: Static. The axis to cut along.

    Returns:
        A list of arrays that differ from `x` in their size along `axis`.

    Examples:
        >>> [part.tolist() for part in jaxops.split([1, 2, 3, 4], [1, -1])]
        [[1], [2, 3, 4]]
    """
    x = as_array(x, "x")
    assert_min_rank(x, "x", 1)
    axis = as_axis(axis, x.ndim)
    return list(
        compiled(lax.split)(x, sizes=_section_sizes(num_or_sections, x.shape[axis]), axis=axis)
    )


@op
def cat(x: Sequence[ArrayLike], axis: IntLike = 0, name: str | None = None) -> Array:
    """`concat` under another name.

    Examples:
        >>> jaxops.cat([[1, 2], [3]]).tolist()
        [1, 2, 3]
    """
    return concat(x, axis)


@op
def chunk(x: ArrayLike, chunks: IntLike, axis: IntLike = 0, name: str | None = None) -> list[Array]:
    """Cut `x` into equal parts, which may be empty.

    Args:
        x: An array of any dtype, at least 1-D.
        chunks: Static. How many parts; unlike in PyTorch, it must divide the axis.
        axis: Static. The axis to cut along.

    Returns:
        A list of `chunks` arrays.

    Examples:
        >>> [part.tolist() for part in jaxops.chunk([1, 2, 3, 4], 2)]
        [[1, 2], [3, 4]]
    """
    x, count = as_array(x, "x"), as_int(chunks, "chunks")
    assert_min_rank(x, "x", 1)
    size = x.shape[as_axis(axis, x.ndim)]
    if count < 1 or size % count != 0:
        raise error(
            ValueError,
            f"chunks must be a positive divisor of {size}, the size of axis {axis}, got {count}.",
        )
    return split(x, count, axis)


def _slices(x: ArrayLike, name: str, axis: IntLike, num: IntLike | None) -> list[Array]:
    x = as_array(x, name)
    assert_min_rank(x, name, 1)
    axis = as_axis(axis, x.ndim)
    if num is not None:
        assert_axis_size(x, name, axis, as_int(num, "num"), "to give num arrays")
    if not is_static(x.shape[axis]):
        raise error(
            ValueError,
            f"axis {axis} of {name} has the symbolic size {x.shape[axis]}, which no list can have.",
        )
    return list(compiled(jnp.unstack)(x, axis=axis)) if x.shape[axis] else []


@op
def unbind(input: ArrayLike, axis: IntLike = 0, name: str | None = None) -> list[Array]:
    """The slices along an axis, each without that axis; none if it is empty.

    Args:
        input: An array of any dtype, at least 1-D.
        axis: Static. The axis to remove.

    Returns:
        A list of as many arrays as the axis is long.

    Examples:
        >>> [part.tolist() for part in jaxops.unbind([[1, 2], [3, 4]], 1)]
        [[1, 3], [2, 4]]
    """
    return _slices(input, "input", axis, None)


@op
def unstack(
    x: ArrayLike, axis: IntLike = 0, num: IntLike | None = None, name: str | None = None
) -> list[Array]:
    """The slices along an axis, as `unbind` gives them.

    Args:
        x: An array of any dtype, at least 1-D.
        axis: Static. The axis to remove.
        num: Static. If given, it must be the size of the axis.

    Returns:
        A list of as many arrays as the axis is long.

    Examples:
        >>> [part.tolist() for part in jaxops.unstack([[1, 2], [3, 4]])]
        [[1, 2], [3, 4]]
    """
    return _slices(x, "x", axis, num)
