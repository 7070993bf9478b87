"""Argument checks for matrices, and flattening of batch axes into the one that the steps take."""

import functools
import math
from collections.abc import Callable

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_min_rank
from jaxops._core.errors import error
from jaxops._core.sizes import Shape
from jaxops._numerics.replication import replicate
from jaxops._ops.linalg.matrices import solve_as_columns


def as_matrices(value: ArrayLike, name: str) -> Array:
    """An array of at least two axes."""
    x = as_array(value, name)
    assert_min_rank(x, name, 2)
    return x


def as_square(value: ArrayLike, name: str) -> Array:
    """An array whose last two axes are equal."""
    x = as_matrices(value, name)
    if x.shape[-1] != x.shape[-2]:
        raise error(ValueError, f"{name} must be square in its last two axes, got shape {x.shape}.")
    return x


def flat_batch(x: Array, core_rank: int = 2) -> Array:
    """`x` with one batch axis before its last `core_rank` axes."""
    return x.reshape(math.prod(x.shape[:-core_rank]), *x.shape[-core_rank:])


def solve_batches(
    solve: Callable[..., Array],
    factors: tuple[Array, ...],
    factor_batch: Shape,
    b: Array,
    batch: Shape,
) -> Array:
    """Solve for `b`, given `factors` flattened from `factor_batch`. Both broadcast to `batch`."""
    b = replicate(b, shape=(*batch, *b.shape[-2:]))
    if math.prod(factor_batch) == 1 and math.prod(batch) != 1:
        return solve_as_columns(functools.partial(solve, *factors), flat_batch(b)[:, None]).reshape(
            b.shape
        )

    def broadcast(a: Array) -> Array:
        core = a.shape[1:]
        return flat_batch(
            replicate(a.reshape(*factor_batch, *core), shape=(*batch, *core)), len(core)
        )

    return solve(*map(broadcast, factors), flat_batch(b)).reshape(b.shape)
