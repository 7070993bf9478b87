"""repeat_interleave, whose result's size can depend on values."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_size, is_readable
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.axes import as_axis
from jaxops._core.errors import error, op, op_name
from jaxops._core.faults import poisoning, raise_if_checking, report
from jaxops._core.indices import as_integers, signed, size_like
from jaxops._core.sizes import Size, check_result_size, is_static, is_symbolic, with_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate
from jaxops._ops.shape.runs import run_of_each_position, saturating_sum
from jaxops._steps.along_axis import read, slice_index

_NEGATIVE = "repeats must not be negative, got {}."
_WRONG_TOTAL = "output_size is {}, but repeats add up to {}."


def _result_size(repeats: Any, length: Size, output_size: Size) -> Size:
    """How long the repeated axis becomes; `length` is how long it is."""
    copies = 1 if repeats.ndim else length
    if is_readable(repeats) or 0 in repeats.shape:
        values = np.asarray(repeats) if is_readable(repeats) else np.zeros(0)
        total = int(values.sum(dtype=np.float64)) * copies
        if (smallest := int(values.min(initial=0))) < 0:
            raise error(ValueError, _NEGATIVE.format(smallest))
        if output_size is not None and is_static(output_size, total) and output_size != total:
            raise error(ValueError, _WRONG_TOTAL.format(output_size, total))
        return total
    if output_size is None:
        raise error(
            ValueError,
            "repeats is traced, so the result's size is unknown. Pass output_size, the sum of "
            "the repeats, as a static int.",
        )
    least, size, found = _summary(repeats, copies=copies, size=output_size)
    is_negative = raise_if_checking(least < 0, f"{op_name()}: {_NEGATIVE}", least)
    is_wrong = raise_if_checking(
        (found != size) & ~is_negative, f"{op_name()}: {_WRONG_TOTAL}", size, found
    )
    report(lambda: is_negative | is_wrong)
    return output_size


@compiled
def _summary(repeats: Array, *, copies: Size, size: Size) -> tuple[Array, Array, Array]:
    """The smallest repeat, the stated output size, and the true one, which does not wrap."""
    repeats = signed(repeats)
    if repeats.ndim:
        total = saturating_sum(repeats)
    else:
        times, highest = size_like(copies, repeats), np.iinfo(repeats.dtype).max
        total = jnp.where(repeats > highest // jnp.maximum(times, 1), highest, repeats * times)
    return repeats.min(), size_like(size, total), total


@op
@poisoning
def repeat_interleave(
    x: ArrayLike,
    repeats: ArrayLike,
    axis: IntLike | None = None,
    name: str | None = None,
    *,
    output_size: IntLike | None = None,
) -> Array:
    """Repeat each slice of `x` consecutively. A repeat of 0 drops it; an empty `x` stays empty.

    Args:
        x: An array of any dtype.
        repeats: One count for all slices, or a 1-D array with a count for each.
        axis: Static. By default `x` is flattened first.
        output_size: Static. The sum of the repeats, which is needed only if they are traced. If
            traced repeats have another sum, the result is NaN; see `check_indices`.

    Returns:
        An array whose size along `axis` is the sum of the repeats.

    Examples:
        >>> jaxops.repeat_interleave([1, 2], 2).tolist()
        [1, 1, 2, 2]
        >>> repeat = jax.jit(lambda r: jaxops.repeat_interleave([7, 8], r, output_size=3))
        >>> repeat(jnp.array([1, 2])).tolist()
        [7, 8, 8]
    """
    x = as_array(x, "x")
    if axis is None or x.ndim == 0:
        x = compiled(lax.reshape)(x, new_sizes=(x.size,))
    axis = as_axis(0 if axis is None else axis, x.ndim)
    length = x.shape[axis]
    wanted = None if output_size is None else as_size(output_size, "output_size", minimum=0)
    if is_symbolic(repeats):
        return _repeat_each(x, count=as_size(repeats, "repeats"), axis=axis)
    counts = as_integers(repeats, "repeats")
    assert_rank(counts, "repeats", 0, 1)
    if counts.ndim:
        assert_shape(counts, "repeats", (length,), f"to match axis {axis} of x")
    size = _result_size(counts, length, wanted)
    check_result_size(with_size(x.shape, axis, size))
    if counts.ndim == 0 and is_readable(counts):
        return _repeat_each(x, count=int(counts), axis=axis)
    return repeat_by(x, jnp.broadcast_to(counts, (length,)), axis=axis, size=size)


@compiled
def _repeat_each(x: Array, *, count: int, axis: int) -> Array:
    """Repeat each slice of `x` along `axis`, consecutively."""
    spaced = jnp.expand_dims(x, axis + 1)
    copies = replicate(spaced, shape=with_size(spaced.shape, axis + 1, count))
    return copies.reshape(with_size(x.shape, axis, x.shape[axis] * count))


@compiled
def repeat_by(x: Array, repeats: Array, *, axis: int, size: int) -> Array:
    """Slice i repeated `repeats[i]` times; positions beyond the total read as out of range."""
    ends = jnp.cumsum(jnp.maximum(signed(repeats), 0))
    return read(x, slice_index(run_of_each_position(ends, size), x.shape, axis), axis=axis)
