"""`one_hot` and `embedding`. A negative id is out of range; it does not count from the end."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_flag, as_int, as_number, as_size
from jaxops._core.asserts import assert_rank
from jaxops._core.broadcasting import with_rank
from jaxops._core.counts import as_result_size
from jaxops._core.dtypes import (
    accumulation_dtype,
    cast,
    inexact_dtype,
    is_inexact,
    widen,
    widen_to_float,
)
from jaxops._core.errors import error, op
from jaxops._core.indices import as_index, as_integers, largest_label, size_like
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Size, check_result_size, surely_less
from jaxops._core.staging import compiled
from jaxops._numerics.division import quotient
from jaxops._ops.norms.p_norm import norm_over
from jaxops._steps.along_axis import gather, read_checked, resolve_label, scatter


@op
def one_hot(x: ArrayLike, num_classes: IntLike = -1, name: str | None = None) -> Array:
    """For each id, a vector that is 1 at that index and 0 elsewhere.

    Args:
        x: Integers of any shape, possibly empty. A concrete one out of range raises IndexError, and
            a traced one gives NaN.
        num_classes: Static. -1 means one more than the largest id, which needs concrete ids.

    Returns:
        A float32 array of shape (*x.shape, num_classes).

    Examples:
        >>> jaxops.nn.functional.one_hot([2, 0], 3).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    ids, classes = as_integers(x, "x"), as_size(num_classes, "num_classes", minimum=-1)
    if classes == -1:
        classes = as_result_size(None, lambda: largest_label(ids) + 1, ids, name="num_classes")
    check_result_size((*ids.shape, classes))
    return _one_hot(as_index(ids, "x", classes, "labels"), classes=classes)


@compiled
def _one_hot(ids: Array, *, classes: Size) -> Array:
    ids = resolve_label(ids, classes)[..., None]
    rest = jnp.where(ids == size_like(classes, ids), np.float32("nan"), np.float32(0))
    return jnp.where(ids == with_rank(lax.iota(ids.dtype, classes), ids.ndim), np.float32(1), rest)


@op
def embedding(
    x: ArrayLike,
    weight: ArrayLike,
    padding_idx: IntLike | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    sparse: bool = False,
    scale_grad_by_freq: bool = False,
    name: str | None = None,
) -> Array:
    """The row of `weight` for each id. Half-precision gradients add up in float32.

    Args:
        x: Integers of any shape, possibly empty. A concrete one out of range raises IndexError, and
            a traced one reads NaN.
        weight: An array of shape (ids, features).
        padding_idx: Static. An id that gives zeros and no gradient; a negative one counts from the
            end.
        max_norm: Static. If given, rows with a larger norm are rescaled to it, and the gradient
            includes the rescaling. Unlike in Paddle, `weight` itself is not modified.
        norm_type: Static. The order of that norm.
        sparse: Static. True raises ValueError, since JAX's gradients are dense.
        scale_grad_by_freq: Static. Whether to divide each row's gradient by how often `x` names it.
            Every derivative through the lookup divides, so a second one does it twice.

    Returns:
        An array of shape (*x.shape, features).

    Examples:
        >>> jaxops.nn.functional.embedding([1, 0], [[1, 2], [3, 4]], padding_idx=0).tolist()
        [[3, 4], [0, 0]]
    """
    weight = as_array(weight, "weight")
    assert_rank(weight, "weight", 2)
    rows, padding = weight.shape[0], None
    if as_flag(sparse, "sparse"):
        raise error(
            ValueError,
            "sparse=True asks for a sparse gradient, but JAX's are dense. Leave it out: the "
            "values are the same.",
        )
    if padding_idx is not None:
        padding = as_int(padding_idx, "padding_idx")
        if surely_less(padding, -rows) or surely_less(rows - 1, padding):
            raise error(
                ValueError, f"padding_idx must lie from {-rows} to {rows - 1}, got {padding}."
            )
        padding = padding + rows if padding < 0 else padding
    limit = None if max_norm is None else as_number(max_norm, "max_norm", minimum=0)
    by_frequency = as_flag(scale_grad_by_freq, "scale_grad_by_freq")
    ids, p = as_index(x, "x", rows, "labels"), as_number(norm_type, "norm_type")
    return _look_up(ids, weight, padding=padding, limit=limit, p=p, by_frequency=by_frequency)


def _frequencies(index: Array, size: Size) -> Array:
    """How often each entry of a column of ids occurs in it."""
    # Sort when ids are few: under vmap, counting needs a table of all rows for each item.
    if surely_less(16 * index.size, size):
        ids = jnp.sort(index, None)
        return jnp.searchsorted(ids, index, "right") - jnp.searchsorted(ids, index)
    counts = scatter(jnp.zeros((size, 1), index.dtype), index, jnp.ones_like(index), 0, "add")
    return gather(counts, index, 0, 1)


@compiled
def _look_up(
    ids: Array, weight: Array, *, padding: Size, limit: float | None, p: float, by_frequency: bool
) -> Array:
    index = resolve_label(ids, weight.shape[0]).reshape(ids.size, 1)
    rows = read_checked(weight, index, axis=0)
    if padding is not None:
        rows = jnp.where(index == size_like(padding, index), np.zeros((), rows.dtype), rows)
    if by_frequency and is_inexact(rows.dtype):
        rows = _divide_gradient(rows, _frequencies(index, weight.shape[0]))
    if limit is not None:
        # Out-of-range rows bypass the norm. Their NaN would poison its gradient even if masked.
        is_bad = index == size_like(weight.shape[0], index)
        wide = jnp.where(is_bad, 0, widen_to_float(rows))
        norms = norm_over(wide, p, (1,))
        shrunk = quotient(wide, cast(jnp.where(norms > limit, norms, 1), wide.dtype)) * limit
        rows = cast(
            jnp.where(norms > limit, shrunk, widen_to_float(rows)), inexact_dtype(rows.dtype)
        )
    return rows.reshape(*ids.shape, weight.shape[1])


def _divide_gradient_backward(g: Array, _: Array, rows: Array, counts: Array) -> tuple[Array, None]:
    return cast(widen(g) / cast(counts, accumulation_dtype(g.dtype)), g.dtype), None


@gradient_rule(_divide_gradient_backward)
def _divide_gradient(rows: Array, counts: Array) -> Array:
    """The identity on `rows`, with a gradient that is divided by `counts`."""
    return rows
