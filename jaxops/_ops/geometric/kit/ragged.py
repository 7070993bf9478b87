"""Lists whose lengths depend on values: compact, and then padded with -1."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sizes import Size
from jaxops._steps.along_axis import gather, scatter


def compacted(values: Array, keeps: Array, size: Size) -> Array:
    """The kept values in their order, and then -1 up to `size`."""
    places = keeps.cumsum(dtype=jnp.int32) - 1
    places = jnp.where(keeps, places, size_like(size, places))
    return scatter(jnp.full(size, -1, values.dtype), places, values, 0, "set")


def runs_of(counts: Array, size: Size) -> tuple[Array, Array]:
    """For `size` places, the run that each lies in and its rank there. Beyond the runs, -1."""
    ends, places = counts.cumsum(dtype=jnp.int32), lax.iota(jnp.int32, size)
    runs = scatter(jnp.zeros(size, jnp.int32), ends, jnp.ones_like(ends), 0, "add").cumsum()
    is_inside = runs < size_like(counts.shape[0], runs)
    return jnp.where(is_inside, runs, -1), places - gather(ends - counts, runs, 0)


def picked(values: Array, places: Array) -> Array:
    """The values at the places, and -1 for a place of -1."""
    return gather(values, jnp.where(places < 0, size_like(values.shape[0], places), places), 0, -1)
