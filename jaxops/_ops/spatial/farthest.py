"""Farthest point sampling."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_count
from jaxops._core.broadcasting import check_expands
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import op
from jaxops._core.faults import poisoning
from jaxops._core.indices import as_index
from jaxops._core.narrowing import as_centred_points
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._ops.spatial.clouds import Cloud, as_mask
from jaxops._ops.spatial.steps import farthest
from jaxops._steps.along_axis import resolve


@op
@poisoning
def farthest_point_sample(
    x: ArrayLike,
    k: IntLike,
    name: str | None = None,
    *,
    start: ArrayLike = 0,
    mask: ArrayLike | None = None,
) -> Array:
    """The indices of k points, each the farthest from those before it.

    No point is taken twice, and ties go to the lower index. Points that hold NaN or infinity count
    as masked. `gather` reads the last row for an index of -1, so mask its result, as in the
    example.

    Args:
        x: Real points, of shape (..., N, D).
        k: Static. It may exceed N.
        start: The first point's index, for all items or for each. If that point is masked, the
            first valid point takes its place.
        mask: Which points may be taken, of shape (..., N).

    Returns:
        Indices of shape (..., k), which are -1 once the points run out.

    Examples:
        >>> x = jnp.array([[0.0], [1.0], [9.0]])
        >>> chosen = jaxops.spatial.farthest_point_sample(x, 4)
        >>> chosen.tolist()
        [0, 2, 1, -1]
        >>> jnp.where(chosen[:, None] >= 0, jaxops.gather(x, chosen), 0).tolist()
        [[0.0], [9.0], [1.0], [0.0]]
    """
    (x,), k = as_centred_points(x=x), as_count(k, "k")
    check_result_size((*x.shape[:-2], k))
    start = as_index(start, "start", 1 if x.shape[-2] == 0 else x.shape[-2])
    check_expands(start.shape, x.shape[:-2], "start")
    return _sample(x, as_mask(mask, "mask", x.shape[:-1]), start, k=k)


@compiled
@chunked_under_vmap()
def _sample(x: Array, mask: Array | None, start: Array, *, k: int) -> Array:
    batch = x.shape[:-2]
    if 0 in (*x.shape[:-1], k):
        return jnp.full((*batch, k), -1, default_int())
    starts = jnp.broadcast_to(resolve(start, x.shape[-2]).astype(jnp.int32), batch).ravel()
    samples = farthest(Cloud.of(x, mask, x.dtype).detached, starts, k=k)
    return cast(samples, default_int()).reshape(*batch, k)
