"""What metric learning builds on norms: unit vectors, cosines and the triplet loss."""

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag, as_number, as_option
from jaxops._core.asserts import assert_min_rank, assert_real, assert_shape
from jaxops._core.axes import as_axes, as_axis
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import common_dtype, inexact_dtype
from jaxops._core.errors import op
from jaxops._kernels import norms
from jaxops._ops.norms import as_order


@op
def normalize(
    x: ArrayLike, p: float = 2, axis: IntLike = 1, epsilon: float = 1e-12, name: str | None = None
) -> Array:
    """`x / max(norm, epsilon)` along an axis, at any magnitude.

    An all-zero vector stays zero and gets zero gradient, in float16 too. An empty `x` stays empty.

    Args:
        x: An array of any dtype.
        p: Static. Any order, as in `linalg.vector_norm`.
        axis: Static.
        epsilon: Static. The smallest divisor.

    Returns:
        An inexact array with the shape of `x`.

    Examples:
        >>> jaxops.nn.functional.normalize([[0.0, 2e30], [0.0, 0.0]]).tolist()
        [[0.0, 1.0], [0.0, 0.0]]
    """
    x = as_array(x, "x")
    axes, floor = as_axes(axis, x.ndim), as_number(epsilon, "epsilon", minimum=0)
    p = as_order(p, x.shape, axes, "x")
    return norms.normalize(x, p=p, axes=axes, floor=floor, dtype=inexact_dtype(x.dtype))


@op
def cosine_similarity(
    x1: ArrayLike, x2: ArrayLike, axis: IntLike = 1, eps: float = 1e-8, name: str | None = None
) -> Array:
    """The cosine of the angle between vectors along an axis, at any magnitude.

    An all-zero or empty vector gives 0, with zero gradient.

    Args:
        x1: A real array.
        x2: A real array that broadcasts with `x1`.
        axis: Static. An axis of the broadcast shape.
        eps: Static. The least that each norm counts as. Paddle clamps their product instead.

    Returns:
        An array of the broadcast shape without `axis`.

    Examples:
        >>> jaxops.nn.functional.cosine_similarity([[2e30, 0.0]], [[1.0, 0.0], [0.0, 1.0]]).tolist()
        [1.0, 0.0]
    """
    x1, x2 = as_array(x1, "x1"), as_array(x2, "x2")
    for label, x in (("x1", x1), ("x2", x2)):
        assert_real(x, label, "an angle needs real coordinates")
    shape = common_shape({"x1": x1.shape, "x2": x2.shape})
    axes = as_axes(as_axis(axis, len(shape)), len(shape))
    floor, dtype = as_number(eps, "eps", minimum=0), inexact_dtype(common_dtype(x1, x2))
    return norms.cosine(x1, x2, axes=axes, floor=floor, shape=shape, dtype=dtype)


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
    return norms.triplet_loss(
        anchor,
        positive,
        negative,
        margin=as_number(margin, "margin", minimum=0),
        p=as_order(p, anchor.shape, (anchor.ndim - 1,), "input"),
        epsilon=as_number(epsilon, "epsilon"),
        swap=as_flag(swap, "swap"),
        reduction=as_option(reduction, "reduction", ("mean", "sum", "none")),
        dtype=inexact_dtype(common_dtype(anchor, positive, negative)),
    )
