"""The triplet loss."""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_flag, as_number
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_dtype, inexact_dtype, real_dtype
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.extremes import elementwise_extreme
from jaxops._numerics.piecewise import positive_part
from jaxops._ops.losses.reduction import as_reduction, reduced
from jaxops._ops.norms.orders import as_order
from jaxops._ops.norms.p_norm import difference, norm_over


@op
def triplet_margin_loss(
    input: ArrayLike,
    positive: ArrayLike,
    negative: ArrayLike,
    margin: float = 1.0,
    p: float = 2,
    epsilon: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`max(d(input, positive) - d(input, negative) + margin, 0)`, with d the `pairwise_distance`.

    Over no triplets the mean is NaN and the sum 0. A triplet with no loss gets no gradient.

    Args:
        input: Anchors, of shape (..., D).
        positive: Points that should be near them, of the same shape.
        negative: Points that should be far from them, of the same shape.
        margin: Static and not negative.
        p: Static. The order of the distance.
        epsilon: Static. Added to each difference.
        swap: Static. Whether to use d(positive, negative) where that is the shorter.
        reduction: Static. "mean", "sum" or "none".

    Returns:
        A scalar, or for "none" an array of shape (...).

    Examples:
        >>> loss = jaxops.nn.functional.triplet_margin_loss
        >>> float(loss([[0.0]], [[2.0]], [[1.5]], epsilon=0))
        1.5
    """
    anchor = as_array(input, "input")
    positive, negative = as_array(positive, "positive"), as_array(negative, "negative")
    assert_min_rank(anchor, "input", 1)
    assert_shape(positive, "positive", anchor.shape, "like input")
    assert_shape(negative, "negative", anchor.shape, "like input")
    return _triplet_loss(
        anchor,
        positive,
        negative,
        margin=as_number(margin, "margin", minimum=0),
        p=as_order(p, anchor.shape, (anchor.ndim - 1,), "input"),
        epsilon=as_number(epsilon, "epsilon"),
        swap=as_flag(swap, "swap"),
        reduction=as_reduction(reduction),
        dtype=inexact_dtype(common_dtype(anchor, positive, negative)),
    )


@compiled
@chunked_under_vmap()
def _triplet_loss(
    anchor: Array,
    positive: Array,
    negative: Array,
    *,
    margin: float,
    p: float,
    epsilon: float,
    swap: bool,
    reduction: str,
    dtype: DType,
) -> Array:
    """max(d(anchor, positive) - d(anchor, negative) + margin, 0), reduced."""

    def between(x: Array, y: Array) -> Array:
        return norm_over(difference(x, y, x.shape, dtype) + epsilon, p, (x.ndim - 1,))[..., 0]

    far = between(anchor, negative)
    far = elementwise_extreme(far, between(positive, negative), kind="min") if swap else far
    excess = between(anchor, positive) - far + margin
    return cast(reduced(positive_part(excess), reduction), real_dtype(dtype))
