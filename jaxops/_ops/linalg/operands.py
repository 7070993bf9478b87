"""Checking matrices, and bringing their batch axes into the single one that the steps take."""

import functools
import math
from collections.abc import Callable

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_min_rank
from jaxops._core.errors import error
from jaxops._core.sizes import Shape
from jaxops._numerics.replication import replicate
from jaxops._ops.linalg.matrices import as_columns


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
    solve: Callable[..., Array], factors: tuple[Array, ...], own: Shape, b: Array, batch: Shape
) -> Array:
    """Solve for `b` with flat `factors` of batch shape `own`; both broadcast to `batch`."""
    b = replicate(b, shape=(*batch, *b.shape[-2:]))
    if math.prod(own) == 1 and math.prod(batch) != 1:
        return as_columns(functools.partial(solve, *factors), flat_batch(b)[:, None]).reshape(
            b.shape
        )

    def spread(a: Array) -> Array:
        core = a.shape[1:]
        return flat_batch(replicate(a.reshape(*own, *core), shape=(*batch, *core)), len(core))

    return solve(*map(spread, factors), flat_batch(b)).reshape(b.shape)
