"""The Dice loss."""

from __future__ import annotations

import math

from jax import Array

from jaxops._core.arguments import ArrayLike, as_number
from jaxops._core.asserts import assert_min_rank, assert_shape
from jaxops._core.dtypes import cast, float_dtype, widen_to_float
from jaxops._core.errors import op
from jaxops._core.indices import as_index, as_integers
from jaxops._core.scalars import number_like
from jaxops._core.staging import compiled
from jaxops._numerics.division import quotient
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.losses.common import as_operand
from jaxops._ops.losses.reduction import reduced
from jaxops._steps.along_axis import read_checked, resolve_label


@op
def dice_loss(
    input: ArrayLike, label: ArrayLike, epsilon: float = 1e-5, name: str | None = None
) -> Array:
    """The mean over items of `1 - 2 * overlap / (sum(input) + pixels + epsilon)`.

    An item's overlap is the sum, over its pixels, of the probability of the labelled class. No
    one-hot array is made. Over no items the mean is NaN.

    Args:
        input: Probabilities, of shape (N, ..., classes).
        label: Class numbers, of shape (N, ..., 1). A concrete one out of range raises IndexError,
            and a traced one gives NaN.
        epsilon: Static.

    Returns:
        A float scalar.

    Examples:
        >>> float(jaxops.nn.functional.dice_loss([[0.25, 0.75]], [[1]], epsilon=0))
        0.25
    """
    x, ids = as_operand(input, "input"), as_integers(label, "label")
    assert_min_rank(x, "input", 2)
    assert_shape(ids, "label", (*x.shape[:-1], 1), f"for input of shape {x.shape}")
    ids = as_index(ids, "label", x.shape[-1], "labels")
    return _dice(x, ids, epsilon=as_number(epsilon, "epsilon"))


@compiled
def _dice(x: Array, label: Array, *, epsilon: float) -> Array:
    dtype, axes = float_dtype(x.dtype), tuple(range(1, x.ndim))
    x = widen_to_float(force_rounding(x), dtype)
    overlap = total(read_checked(x, resolve_label(label, x.shape[-1]), axis=x.ndim - 1), axes)
    sizes = total(x, axes) + (number_like(math.prod(label.shape[1:]), x) + epsilon)
    return cast(reduced(1 - 2 * quotient(overlap, sizes), "mean"), dtype)
