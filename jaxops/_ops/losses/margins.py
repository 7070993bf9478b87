"""Losses for labels of 1 and -1."""

from __future__ import annotations

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.dtypes import cast, common_float_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.staging import compiled
from jaxops._numerics.logistic import softplus_pair
from jaxops._numerics.piecewise import positive_part
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.losses.common import apply_weight, as_operand, elementwise_loss
from jaxops._ops.losses.reduction import as_reduction, reduced
from jaxops._ops.norms.unit_vectors import cosine_similarity


def _by_label(label: Array, if_alike: Array, if_unlike: Array) -> Array:
    """The loss for a label of 1 or -1. Any other gives 0, but NaN stays NaN."""
    otherwise = jnp.where(jnp.isnan(label), jnp.nan, jnp.zeros_like(if_alike))
    return jnp.where(label == 1, if_alike, jnp.where(label == -1, if_unlike, otherwise))


def _soft_margin(x: Array, label: Array, *, reduction: str) -> Array:
    return reduced(softplus_pair(apply_weight(label, x))[1], reduction)


@op
def soft_margin_loss(
    input: ArrayLike, label: ArrayLike, reduction: str = "mean", name: str | None = None
) -> Array:
    """`log(1 + exp(-label * input))`, which neither overflows nor rounds a small loss to 0.

    Args:
        input: Real scores.
        label: 1 or -1, in an array that broadcasts to or from `input`.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> jaxops.nn.functional.soft_margin_loss([200.0, 200.0], [1, -1], "none").tolist()
        [0.0, 200.0]
    """
    operands = {"input": input, "label": label}
    return elementwise_loss(_soft_margin, operands, reduction=as_reduction(reduction))


def _hinge_embedding(x: Array, label: Array, *, reduction: str, margin: float) -> Array:
    return reduced(_by_label(label, x, positive_part(margin - x)), reduction)


@op
def hinge_embedding_loss(
    input: ArrayLike,
    label: ArrayLike,
    margin: float = 1.0,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`input` where the label is 1, and `max(0, margin - input)` where it is -1.

    Args:
        input: A real array, usually of distances.
        label: An array that broadcasts to or from `input`. As in Paddle, a label that is neither 1
            nor -1 has loss 0, and counts in the mean.
        margin: Static.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses in the broadcast shape.

    Examples:
        >>> loss = jaxops.nn.functional.hinge_embedding_loss
        >>> loss([0.25, 0.25, 2.0], [1, -1, -1], reduction="none").tolist()
        [0.25, 0.75, 0.0]
    """
    return elementwise_loss(
        _hinge_embedding,
        {"input": input, "label": label},
        reduction=as_reduction(reduction),
        margin=as_number(margin, "margin"),
    )


@op
def cosine_embedding_loss(
    input1: ArrayLike,
    input2: ArrayLike,
    label: ArrayLike,
    margin: float = 0,
    reduction: str = "mean",
    name: str | None = None,
) -> Array:
    """`1 - cos` where the label is 1, and `max(0, cos - margin)` where it is -1.

    `cos` is the `cosine_similarity`, so it is right at any magnitude, and an all-zero vector has
    cosine 0 and gets no gradient. Paddle adds 1e-11 to each squared norm instead.

    Args:
        input1: Real vectors, of shape (N, D), or one of shape (D,).
        input2: Real vectors of the same shape.
        label: An array of shape (N,), or (1,) for one label for all. As in Paddle, a label that is
            neither 1 nor -1 has loss 0, and counts in the mean.
        margin: Static.
        reduction: Static. "mean", which is NaN over nothing, "sum" or "none".

    Returns:
        A float scalar, or the losses of shape (N,). For one pair of vectors N is 1.

    Examples:
        >>> x, y = [[1.0, 0.0], [1.0, 0.0]], [[0.0, 2.0], [3.0, 0.0]]
        >>> jaxops.nn.functional.cosine_embedding_loss(x, y, [1, -1], 0.25, "none").tolist()
        [1.0, 0.75]
    """
    x, y = as_operand(input1, "input1"), as_operand(input2, "input2")
    label = as_operand(label, "label")
    assert_rank(x, "input1", 1, 2)
    assert_shape(y, "input2", x.shape, "like input1")
    if label.shape != (1,):
        assert_shape(label, "label", x.shape[:-1] or (1,), "to give each pair one")
    margin, reduction = as_number(margin, "margin"), as_reduction(reduction)
    return _cosine_embedding(x, y, label, margin=margin, reduction=reduction)


@compiled
def _cosine_embedding(x: Array, y: Array, label: Array, *, margin: float, reduction: str) -> Array:
    dtype = common_float_dtype(x, y)
    x, y = (jnp.atleast_2d(widen_to_float(force_rounding(a), dtype)) for a in (x, y))
    cosine, label = cosine_similarity(x, y), cast(force_rounding(label), x.dtype)
    losses = _by_label(label, 1 - cosine, positive_part(cosine - margin))
    return cast(reduced(losses, reduction), dtype)
