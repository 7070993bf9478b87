"""Farthest point sampling in XLA, with one pass over the cloud for each sample."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._ops.distances.xla.differences import distances, fold_in_steps
from jaxops._ops.spatial.clouds import Cloud


def farthest(cloud: Cloud, starts: Array, *, k: int) -> Array:
    """The step `steps.farthest`. A point that cannot be taken is at a distance of -1."""
    points, ids = cloud.cleaned()
    positions = lax.broadcasted_iota(jnp.int32, ids.shape, 1)

    def take(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        gaps, chosen = state
        sample = jnp.take_along_axis(points, jnp.maximum(chosen, 0)[:, None, None], 1)
        gaps = jnp.minimum(gaps, distances(sample, points, 2, fold_in_steps)[:, 0])
        gaps = jnp.where(positions == chosen[:, None], -1, gaps)
        return (gaps, _farthest_index(gaps)), chosen

    gaps = jnp.where(ids >= 0, jnp.inf, -1).astype(points.dtype)
    can_start = ((positions == starts[:, None]) & (ids >= 0)).any(1)
    first = jnp.where(can_start, starts, _farthest_index(gaps))
    return lax.scan(take, (gaps, first), length=k)[1].T


def _farthest_index(gaps: Array) -> Array:
    return jnp.where((gaps >= 0).any(1), lax.argmax(gaps, 1, jnp.int32), -1)
