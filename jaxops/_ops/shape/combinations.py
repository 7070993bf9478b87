"""Combinations of elements. Their indices are listed on the host."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_count, as_flag
from jaxops._core.asserts import assert_rank
from jaxops._core.errors import error, op
from jaxops._core.sizes import MAX_AXIS, is_static
from jaxops._steps.along_axis import take_slices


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
    x, r = as_array(x, "x"), as_count(r, "r")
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
    if replace:  # Subtracting i from column i turns ascending tuples into non-descending ones.
        index -= np.arange(r, dtype=np.int32)[None]
    return take_slices(x, jnp.asarray(index), axis=0, index_shape=index.shape)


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
    for column in range(r):
        choices = pool - r + column - last
        firsts = np.cumsum(choices, dtype=np.int32) - choices
        last = np.arange(choices.sum(), dtype=np.int32) + np.repeat(last + 1 - firsts, choices)
        levels.append((choices, last))
    tuples = np.empty((last.size, r), np.int32)
    spans = np.ones(last.size, np.int32)
    for column in reversed(range(r)):
        choices, values = levels[column]
        tuples[:, column] = np.repeat(values, spans)
        spans = np.add.reduceat(spans, np.cumsum(choices) - choices)
    return tuples
