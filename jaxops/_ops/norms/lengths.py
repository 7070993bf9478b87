"""Vector norms, and distances between corresponding vectors of two arrays."""

from __future__ import annotations

import dataclasses
import functools

import jax
from jax import Array
from jax.typing import DTypeLike

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_flag, as_number
from jaxops._core.axes import Axes, as_axes, reduced_shape
from jaxops._core.broadcasting import common_shape
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtype_arguments import as_inexact_dtype
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, real_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.internals.producers import is_pairwise
from jaxops._core.pairwise import with_pairwise_flag
from jaxops._core.recomputing import recomputed_if_uneven
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.norms.orders import as_order
from jaxops._ops.norms.p_norm import difference, norm_over


@op
def vector_norm(
    x: ArrayLike,
    p: float = 2.0,
    axis: IntsLike | None = None,
    keepdim: bool = False,
    name: str | None = None,
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """The p-norm over axes, with no overflow or underflow where the answer fits the dtype.

    The gradient is 0 at a zero norm. Over nothing the norm is 0, but `p=-inf` raises ValueError.

    Args:
        x: An array of any dtype.
        p: Static. Any order: 0 counts non-zero elements; inf and -inf take the extreme magnitudes.
        axis: Static. The axes that form a vector; None or [] means all.
        keepdim: Static. Whether those axes stay, with size 1.
        dtype: Static and inexact. If given, `x` is cast to it first.

    Returns:
        The shape of `x` without those axes, as a real float.

    Examples:
        >>> f"{jaxops.linalg.vector_norm([3e20, 4e20]):.3g}"
        '5e+20'
    """
    x = as_array(x, "x")
    axes, keepdim = as_axes(axis, x.ndim), as_flag(keepdim, "keepdim")
    p = as_order(p, x.shape, axes, "x")
    dtype = as_inexact_dtype(dtype, x)
    norm = functools.partial(_vector_norm, p=p, axes=axes, keepdim=keepdim, dtype=dtype)
    return with_pairwise_flag(norm, x)


@compiled
def _vector_norm(
    x: Array, *, p: float, axes: Axes, keepdim: bool, dtype: DType, is_pairwise: bool
) -> Array:
    """The norm over `axes`, after a cast to the inexact `dtype`."""
    norm = norm_over(widen_to_float(force_rounding(cast(x, dtype))), p, axes, is_pairwise)
    return cast(norm, real_dtype(dtype)).reshape(reduced_shape(x.shape, axes, keepdim))


@op
def dist(x: ArrayLike, y: ArrayLike, p: float = 2, name: str | None = None) -> Array:
    """The p-norm of all of `x - y`, with gradient 0 at zero distance.

    Empty arrays are at distance 0, but `p=-inf` raises ValueError for them.

    Args:
        x: An array.
        y: An array that broadcasts with `x`.
        p: Static. Any order, as in `linalg.vector_norm`.

    Returns:
        A real scalar.

    Examples:
        >>> float(jaxops.dist([3.0, 4.0], 0))
        5.0
    """
    return _distance(x, y, p, 0.0, None, False)


@op
def pairwise_distance(
    x: ArrayLike,
    y: ArrayLike,
    p: float = 2.0,
    epsilon: float = 1e-6,
    keepdim: bool = False,
    name: str | None = None,
) -> Array:
    """The p-norm of `x - y + epsilon` along the last axis, with gradient 0 at zero distance.

    Vectors with no features are at distance 0, but `p=-inf` raises ValueError for them. For the
    distances between all pairs, `cdist` is much faster.

    Args:
        x: An array of shape (..., D).
        y: An array that broadcasts with `x`.
        p: Static. Any order, as in `linalg.vector_norm`.
        epsilon: Static. Added to each difference.
        keepdim: Static. Whether the last axis stays, with size 1.

    Returns:
        A real array of the broadcast shape without its last axis.

    Examples:
        >>> x = jnp.array([[3.0, 4.0], [0.0, 0.0]])
        >>> jaxops.nn.functional.pairwise_distance(x, jnp.zeros(2), epsilon=0).tolist()
        [5.0, 0.0]
    """
    return _distance(x, y, p, epsilon, -1, keepdim)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class PairwiseDistance:
    """`pairwise_distance` with its options fixed: an immutable callable that can pass through jit.

    It maps (..., D) and (..., D) to (...), and treats empty input as the function does.

    Args:
        p: Static. The order of the norm.
        epsilon: Static. Added to each difference.
        keepdim: Static. Whether the last axis stays, with size 1.

    Examples:
        >>> manhattan = jaxops.nn.PairwiseDistance(p=1, epsilon=0)
        >>> float(jax.jit(lambda f, x: f(x, -x))(manhattan, jnp.array([1.0, 2.0])))
        6.0
    """

    p: float = 2.0
    epsilon: float = 1e-6
    keepdim: bool = False
    name: str | None = None

    @op
    def __post_init__(self) -> None:
        for field, convert in (("p", as_number), ("epsilon", as_number), ("keepdim", as_flag)):
            object.__setattr__(self, field, convert(getattr(self, field), field))

    @op
    def __call__(self, x: ArrayLike, y: ArrayLike) -> Array:
        """The distances between matching vectors of `x` and `y`."""
        return pairwise_distance(x, y, self.p, self.epsilon, self.keepdim, self.name)


def _distance(
    x: ArrayLike, y: ArrayLike, p: float, epsilon: float, axis: int | None, keepdim: bool
) -> Array:
    x, y = as_array(x, "x"), as_array(y, "y")
    shape = common_shape({"x": x.shape, "y": y.shape})
    axes = as_axes(axis, len(shape))
    return _norm_of_difference(
        x,
        y,
        p=as_order(p, shape, axes, "x - y"),
        epsilon=as_number(epsilon, "epsilon"),
        axes=axes,
        keepdim=as_flag(keepdim, "keepdim"),
        shape=shape,
        dtype=inexact_dtype(common_dtype(x, y)),
    )


@compiled
@chunked_under_vmap()
@recomputed_if_uneven
def _norm_of_difference(
    x: Array,
    y: Array,
    *,
    p: float,
    epsilon: float,
    axes: Axes,
    keepdim: bool,
    shape: Shape,
    dtype: DType,
) -> Array:
    """The norm of `x - y + epsilon`."""
    differences = difference(x, y, shape, dtype) + epsilon
    norm = norm_over(differences, p, axes, is_pairwise(differences))
    return cast(norm, real_dtype(dtype)).reshape(reduced_shape(shape, axes, keepdim))
