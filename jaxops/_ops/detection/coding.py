"""`box_coder`: boxes as offsets from prior boxes, and back."""

from __future__ import annotations

import functools

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_flag, as_int, as_option, as_real_array
from jaxops._core.asserts import assert_axis_size
from jaxops._core.dtypes import DType, cast, common_float_dtype, widen_to_float
from jaxops._core.errors import error, op
from jaxops._core.sizes import check_result_size
from jaxops._core.staging import compiled
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics import elementary
from jaxops._numerics.division import quotient
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._numerics.workarounds import block_fma
from jaxops._ops.detection.operands import as_boxes

_ENCODE, _DECODE = "encode_center_size", "decode_center_size"


@op
def box_coder(
    prior_box: ArrayLike,
    prior_box_var: ArrayLike | None,
    target_box: ArrayLike,
    code_type: str = "encode_center_size",
    box_normalized: bool = True,
    axis: IntLike = 0,
    name: str | None = None,
) -> Array:
    """Encode boxes relative to prior boxes (anchors), or decode them. N and M may be 0.

    A code holds the shift of the centre along x and y, in units of the prior's size, and then the
    logarithms of the ratios of the widths and of the heights. Each is divided by its variance.

    A box without area has an infinite or NaN code, whose gradient is 0. So such boxes can serve as
    padding if the loss masks their codes. Unlike in Paddle, all three arrays get gradients.

    Args:
        prior_box: Boxes (x1, y1, x2, y2), of shape (M, 4).
        prior_box_var: Variances of shape (M, 4), four for all priors, or None for ones.
        target_box: To encode, boxes of shape (N, 4). To decode, codes of shape (N, M, 4).
        code_type: Static. "encode_center_size" or "decode_center_size".
        box_normalized: Static. If False, x2 and y2 are the last pixels inside a box, which makes it
            larger by 1. As in Paddle, that does not move the centre of a box to encode.
        axis: Static. The axis of the codes to decode along which a prior is shared: 0, or 1 for
            codes of shape (M, N, 4). Encoding ignores it.

    Returns:
        The codes of every target for every prior, of shape (N, M, 4); or the decoded boxes, in the
        shape of `target_box`.

    Examples:
        >>> box_coder, priors = jaxops.vision.ops.box_coder, [[0, 0, 2, 2]]
        >>> codes = box_coder(priors, [0.5, 0.5, 1, 1], [[1, 0, 3, 2]])
        >>> codes.tolist()
        [[[1.0, 0.0, 0.0, 0.0]]]
        >>> box_coder(priors, [0.5, 0.5, 1, 1], codes, "decode_center_size").tolist()
        [[[1.0, 0.0, 3.0, 2.0]]]
    """
    encodes = as_option(code_type, "code_type", (_ENCODE, _DECODE)) == _ENCODE
    priors = as_boxes(prior_box, "prior_box")
    targets = as_boxes(target_box, "target_box", 2 if encodes else 3)
    given = [1.0] * 4 if prior_box_var is None else prior_box_var
    variances = as_real_array(given, "prior_box_var", "it scales coordinates")
    if variances.shape not in (priors.shape, (4,)):
        raise error(
            ValueError,
            f"prior_box_var must have the shape of prior_box, {priors.shape}, or hold four "
            f"numbers, got shape {variances.shape}.",
        )
    if (axis := as_int(axis, "axis")) not in (0, 1):
        raise error(ValueError, f"axis must be 0 or 1, got {axis}.")
    typed = [] if isinstance(given, (list, tuple)) else [variances]
    dtype = common_float_dtype(priors, targets, *typed)
    extra = 0 if as_flag(box_normalized, "box_normalized") else 1
    if encodes:
        check_result_size((targets.shape[0], *priors.shape))
        return _encode(priors, variances, targets, extra=extra, dtype=dtype)
    reason = f"for the boxes of prior_box, since axis is {axis}"
    assert_axis_size(targets, "target_box", 1 - axis, priors.shape[0], reason)
    return _decode(priors, variances, targets, extra=extra, dtype=dtype, axis=axis)


def _corner_and_size(boxes: Array, extra: int, dtype: DType) -> tuple[Array, Array]:
    low, high = jnp.split(widen_to_float(block_fma(boxes), dtype), 2, -1)
    return low, high - low + extra


@compiled
def _encode(priors: Array, variances: Array, targets: Array, *, extra: int, dtype: DType) -> Array:
    shape = (targets.shape[0], *priors.shape)
    if 0 in shape:
        return jnp.zeros(shape, dtype)
    # The forms differ only at infinite codes, whose slopes would turn a masked 0 into NaN.
    codes = with_derivative_of(
        functools.partial(_codes, extra=extra, only_finite=True),
        functools.partial(_codes, extra=extra, only_finite=False),
        *_corner_and_size(priors[None], extra, dtype),
        *_corner_and_size(targets[:, None], extra, dtype),
        widen_to_float(variances, dtype).reshape(1, -1, 4),
    )
    return cast(codes, dtype)


def _codes(
    prior_corner: Array,
    prior_size: Array,
    corner: Array,
    size: Array,
    variances: Array,
    *,
    extra: int,
    only_finite: bool,
) -> Array:
    """With `only_finite`, those that a size of 0 makes infinite are 0, as are their slopes."""
    own, unit = (jnp.where(s == 0, 1, s) if only_finite else s for s in (size, prior_size))
    of_targets, of_priors = (
        replicate(jnp.concatenate(parts, 2), shape=(size.shape[0], prior_size.shape[1], 6))
        for parts in (
            (corner, size - extra, elementary.log(abs(own))),
            (prior_corner, prior_size, elementary.log(abs(unit))),
        )
    )
    # Corners are subtracted first: the centre of a small box far from 0 would be rounded.
    moved, widened, growth = jnp.split(of_targets - of_priors, 3, 2)
    shift = quotient(moved + widened / 2, unit)
    if only_finite:
        shift = jnp.where(prior_size == 0, 0, shift)
        growth = jnp.where((prior_size == 0) | (size == 0), 0, growth)
    return quotient(jnp.concatenate([shift, growth], 2), variances)


@compiled
def _decode(
    priors: Array, variances: Array, codes: Array, *, extra: int, dtype: DType, axis: int
) -> Array:
    if 0 in codes.shape:
        return jnp.zeros(codes.shape, dtype)
    priors = jnp.expand_dims(priors, axis)
    _, size = _corner_and_size(priors, extra, dtype)
    variances = jnp.expand_dims(widen_to_float(variances, dtype).reshape(-1, 4), axis)
    shift, growth = jnp.split(broadcast_product(widen_to_float(codes, dtype), variances), 2, 2)
    # Each side moves from the prior's own, so that a code of 0 gives the prior back.
    margin = jnp.expm1(growth) / 2
    moves = broadcast_product(
        jnp.concatenate([shift - margin, shift + margin], 2), jnp.concatenate([size, size], 2)
    )
    return cast(replicate(widen_to_float(priors, dtype), shape=codes.shape) + moves, dtype)
