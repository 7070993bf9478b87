"""Products of several matrices, in the cheapest order."""

from __future__ import annotations

from collections.abc import Sequence

from jax import Array

from jaxops._core.arguments import ArrayLike, as_arrays
from jaxops._core.asserts import assert_axis_size, assert_rank
from jaxops._core.dtypes import DType, cast, common_dtype, is_inexact, widen
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sharing import elements_of
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._ops.products.matrices import matmul


@op
@refusing_overflow
def multi_dot(x: Sequence[ArrayLike], name: str | None = None) -> Array:
    """The product of a chain of matrices, in the order that takes the fewest multiplications.

    Half types are rounded once, at the end. An empty inner axis gives zeros. Nothing is static.

    Args:
        x: Two or more matrices whose sizes fit. The first and the last may be vectors.

    Returns:
        A matrix, without the axis that a vector lacks, in the promoted dtype.

    Examples:
        >>> jaxops.linalg.multi_dot([[1.0, 2.0], [[1.0, 0.0], [0.0, 3.0]], [1.0, 1.0]]).tolist()
        7.0
    """
    arrays = as_arrays(x, "x")
    if len(arrays) < 2:
        raise error(ValueError, "x must hold at least two arrays, got one.")
    for i, array in enumerate(arrays):
        assert_rank(array, f"x[{i}]", *((1, 2) if i in (0, len(arrays) - 1) else (2,)))
        if i:
            before = arrays[i - 1].shape
            assert_axis_size(
                array, f"x[{i}]", 0, before[-1], f"to fit x[{i - 1}] of shape {before}"
            )
    return _multi_dot(*arrays, dtype=common_dtype(*arrays))


@compiled
def _multi_dot(*arrays: Array, dtype: DType) -> Array:
    first, last = arrays[0], arrays[-1]
    inner = tuple(array.shape[0] for array in arrays[1:])
    splits = _cheapest_splits((*(first.shape[:-1] or (1,)), *inner, *(last.shape[1:] or (1,))))

    def multiply(start: int, end: int) -> Array:
        if end - start == 1:
            array = cast(arrays[start], dtype)
            return widen(array) if is_inexact(dtype) else array
        split = splits[start, end]
        return matmul(multiply(start, split), multiply(split, end))

    return cast(multiply(0, len(arrays)), dtype)


def _cheapest_splits(sides: Shape) -> dict[tuple[int, int], int]:
    """Where to split each run of the chain. Matrix i has the shape `sides[i : i + 2]`."""
    sizes = [elements_of([(side,)]) for side in sides]
    count = len(sizes) - 1
    costs, splits = {(i, i + 1): 0 for i in range(count)}, {}
    for length in range(2, count + 1):
        for i in range(count - length + 1):
            k = i + length
            costs[i, k], splits[i, k] = min(
                (costs[i, j] + costs[j, k] + sizes[i] * sizes[j] * sizes[k], j)
                for j in range(i + 1, k)
            )
    return splits
