"""Distances between all pairs of points."""

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_number, as_option
from jaxops._core.asserts import assert_min_rank, assert_rank, assert_real, assert_shape
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import common_dtype, inexact_dtype
from jaxops._core.errors import op
from jaxops._core.sizes import check_result_size
from jaxops._kernels.distance import entry

_MODES = {
    "use_mm_for_euclid_dist_if_necessary": "accurate",
    "use_mm_for_euclid_dist": "product",
    "donot_use_mm_for_euclid_dist": "differences",
}


def _as_points(value: ArrayLike, name: str) -> Array:
    points = as_array(value, name)
    assert_real(points, name, "give real and imaginary parts as separate features")
    assert_min_rank(points, name, 2)
    return points


@op
def cdist(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
    name: str | None = None,
) -> Array:
    """The distance from each point of `x` to each point of `y`, without an (N, M, D) array.

    Unlike Paddle's, it is accurate by default: each float32 distance is within 1e-3 of itself,
    however close the points and however far from the origin, and identical points give exactly
    0 with gradient 0. No points give an empty result, and no features give zeros.

    Args:
        x: Real points, of shape (..., N, D).
        y: Real points, of shape (..., M, D). The batch axes broadcast.
        p: Static. The order of the norm, from 0 to inf.
        compute_mode: Static; it matters only for p=2. The default uses a matrix product where
            that is accurate. "use_mm_for_euclid_dist" always does, and loses nearby distances.
            "donot_use_mm_for_euclid_dist" never does.

    Returns:
        An array of shape (..., N, M).

    Examples:
        >>> points = [[4096.0, 4096.0], [4099.0, 4100.0]]
        >>> jaxops.cdist(points, points).tolist()
        [[0.0, 5.0], [5.0, 0.0]]
    """
    x, y = _as_points(x, "x"), _as_points(y, "y")
    assert_shape(y, "y", (*y.shape[:-1], x.shape[-1]), "to have the features of x")
    batch = common_shape({"the batch of x": x.shape[:-2], "the batch of y": y.shape[:-2]})
    check_result_size((*batch, x.shape[-2], y.shape[-2]))
    p, mode = as_number(p, "p", minimum=0), as_option(compute_mode, "compute_mode", tuple(_MODES))
    dtype = inexact_dtype(common_dtype(x, y))
    return entry.cdist(x, y, p=p, mode=_MODES[mode], batch=batch, dtype=dtype)


@op
def pdist(x: ArrayLike, p: float = 2.0, name: str | None = None) -> Array:
    """The distance between each two points of `x`, as accurate as `cdist`.

    Fewer than two points give an empty result. At most 65,536 points are accepted, since an
    int32 must index the result.

    Args:
        x: Real points, of shape (N, D).
        p: Static. The order of the norm, from 0 to inf.

    Returns:
        An array of shape (N (N - 1) / 2,): the pairs (0, 1), (0, 2), ..., (1, 2), ...

    Examples:
        >>> jaxops.pdist([[0.0], [1.0], [5.0]]).tolist()
        [1.0, 5.0, 4.0]
    """
    x = _as_points(x, "x")
    assert_rank(x, "x", 2)
    check_result_size((x.shape[0] * (x.shape[0] - 1) // 2,))
    return entry.pdist(x, p=as_number(p, "p", minimum=0), dtype=inexact_dtype(x.dtype))
