"""Grids, products and combinations of vectors."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_arrays,
    as_flag,
    as_int,
    as_option,
    as_size,
)
from jaxops._core.asserts import assert_rank
from jaxops._core.dtypes import common_dtype
from jaxops._core.errors import error, op
from jaxops._core.sizes import MAX_AXIS, check_result_size, is_static
from jaxops._kernels import gathers, replication


@op
def meshgrid(*args: Any, indexing: str = "ij", name: str | None = None) -> list[Array]:
    """Coordinate grids from coordinate vectors. An empty vector makes every grid empty.

    Args:
        *args: k vectors, or one list of them. A scalar counts as a vector of one element.
        indexing: Static. "ij" gives vector i axis i; "xy" exchanges the first two axes.

    Returns:
        A list of k arrays of shape (n1, ..., nk), each in its own vector's dtype.

    Examples:
        >>> rows, columns = jaxops.meshgrid([1, 2], [3, 4, 5])
        >>> rows.tolist(), columns.tolist()
        ([[1, 1, 1], [2, 2, 2]], [[3, 4, 5], [3, 4, 5]])
    """
    is_one_list = len(args) == 1 and isinstance(args[0], (list, tuple))
    if is_one_list and not (args[0] and all(isinstance(a, (int, float, complex)) for a in args[0])):
        args = tuple(args[0])
    vectors = as_arrays(args, "args")
    for i, vector in enumerate(vectors):
        assert_rank(vector, f"args[{i}]", 0, 1)
    axes = list(range(len(vectors)))
    if as_option(indexing, "indexing", ("ij", "xy")) == "xy":
        axes[:2] = axes[1::-1]
    shape = tuple(vectors[axis].size for axis in axes)
    check_result_size(shape)
    return replication.grids(*vectors, axes=tuple(axes), shape=shape)


@op
def cartesian_prod(x: Sequence[ArrayLike], name: str | None = None) -> Array:
    """All ways to take one element from each vector, in the order of `itertools.product`.

    Nothing is static. If any vector is empty, so is the result. At most 2**31 - 1 rows are made.

    Args:
        x: A list of k 1-D arrays. Unlike in Paddle, mixed dtypes are promoted.

    Returns:
        An array of shape (n1 * ... * nk, k), or (n1,) for a single vector.

    Examples:
        >>> jaxops.cartesian_prod([[1, 2], [3, 4], [5]]).tolist()
        [[1, 3, 5], [1, 4, 5], [2, 3, 5], [2, 4, 5]]
        >>> jaxops.cartesian_prod([[1, 2, 3]]).tolist()
        [1, 2, 3]
        >>> jaxops.cartesian_prod([jnp.ones(2), jnp.ones(0)]).shape
        (0, 2)
    """
    vectors = as_arrays(x, "x")
    for i, vector in enumerate(vectors):
        assert_rank(vector, f"x[{i}]", 1)
    if len(vectors) == 1:
        return vectors[0]
    check_result_size((math.prod(vector.size for vector in vectors), len(vectors)))
    return replication.product_rows(*vectors, dtype=common_dtype(*vectors))


def _exceeds_limit(pool: int, r: int) -> bool:
    """Whether r * comb(pool, r) is too large, found without computing a huge number."""
    rows = 1
    for i in range(min(r, pool - r)):
        rows = rows * (pool - i) // (i + 1)
        if rows * r > MAX_AXIS:
            return True
    return r > MAX_AXIS


def _ascending_tuples(pool: int, r: int) -> np.ndarray:
    """All strictly ascending r-tuples below `pool`, in lexicographic order."""
    levels = []
    last = np.array([-1], np.int32)
    for place in range(r):
        choices = pool - r + place - last
        firsts = np.cumsum(choices, dtype=np.int32) - choices
        last = np.arange(choices.sum(), dtype=np.int32) + np.repeat(last + 1 - firsts, choices)
        levels.append((choices, last))
    tuples = np.empty((last.size, r), np.int32)
    spans = np.ones(last.size, np.int32)
    for place in reversed(range(r)):
        choices, values = levels[place]
        tuples[:, place] = np.repeat(values, spans)
        spans = np.add.reduceat(spans, np.cumsum(choices) - choices)
    return tuples


@op
def combinations(
    x: ArrayLike, r: IntLike = 2, with_replacement: bool = False, name: str | None = None
) -> Array:
    """All choices of `r` elements, in the order of `itertools.combinations`.

    A result of more than 2**31 - 1 elements is refused before anything is allocated. If there
    is no way to choose, the result has no rows; `r=0` gives shape (0,), as in Paddle.

    Args:
        x: A 1-D array of any dtype. Its length must not be symbolic.
        r: Static. How many elements a row holds.
        with_replacement: Static. Whether an element may be chosen again.

    Returns:
        An array of shape (rows, r).

    Examples:
        >>> jaxops.combinations([1, 2, 3]).tolist()
        [[1, 2], [1, 3], [2, 3]]
    """
    x, r = as_array(x, "x"), as_size(as_int(r, "r"), "r", minimum=0)
    replace = as_flag(with_replacement, "with_replacement")
    assert_rank(x, "x", 1)
    if not is_static(x.size):
        raise error(ValueError, f"x must have a static length, got the symbolic {x.size}.")
    pool = x.size + r - 1 if replace else x.size
    if r == 0 or pool < r:
        return jnp.zeros((0, r) if r else (0,), x.dtype)
    if _exceeds_limit(pool, r):
        raise error(
            ValueError,
            f"choosing r={r} from the {x.size} elements of x gives more than {MAX_AXIS:,} "
            "elements, the limit that an int32 can index. Lower r or shorten x.",
        )
    index = _ascending_tuples(pool, r)
    if replace:
        index -= np.arange(r, dtype=np.int32)[None]
    return gathers.take_slices(x, jnp.asarray(index), axis=0, index_shape=index.shape)
