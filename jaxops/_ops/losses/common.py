"""Code that the losses share: checking and broadcasting operands, and applying weights."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import ArrayLike, as_real_array
from jaxops._core.broadcasting import common_shape, padded
from jaxops._core.chunking import chunked_under_vmap
from jaxops._core.dtypes import DType, cast, common_float_dtype, widen_to_float
from jaxops._core.errors import error
from jaxops._core.recomputing import recomputed
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics import elementary
from jaxops._numerics.replication import replicate
from jaxops._numerics.workarounds import block_fma, force_rounding


def as_operand(value: ArrayLike, name: str) -> Array:
    """An operand of a loss."""
    return as_real_array(value, name, "a loss compares real numbers")


def elementwise_loss(
    function: Callable[..., Array],
    operands: Mapping[str, ArrayLike | None],
    allows_fma: bool = False,
    **options: Any,
) -> Array:
    """Check the operands, and call `function(*operands, **options)` on floats of at least 32 bits.

    They are broadcast to one shape. The first two are required, and the others may be None. They
    pass through `block_fma`, unless the loss `allows_fma` with the ops that produce them.
    """
    arrays = {
        name: as_operand(value, name)  # type: ignore[arg-type]
        for position, (name, value) in enumerate(operands.items())
        if value is not None or position < 2
    }
    shape = common_shape({name: x.shape for name, x in arrays.items()})
    names = list(arrays)
    for group in (names[: names.index("label") + 1], names):
        _check_no_mutual_broadcast({name: arrays[name].shape for name in group})
    dtype = common_float_dtype(*arrays.values())
    return _compute(
        *map(arrays.get, operands),
        function=function,
        shape=shape,
        dtype=dtype,
        allows_fma=allows_fma,
        **options,
    )


def _check_no_mutual_broadcast(shapes: Mapping[str, Shape]) -> None:
    """Refuse shapes such as (n, 1) and (n,), which compare each prediction with every label."""
    full = common_shape(dict(shapes))
    if all(padded(shape, len(full)) != full for shape in shapes.values()):
        listed = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
        raise error(
            ValueError,
            f"{listed} would each grow to {full}, and so give more losses than any of them holds. "
            "Give them one shape, with squeeze or unsqueeze; or expand one, if that is meant.",
        )


@compiled
@chunked_under_vmap()
def _compute(
    *arrays: Array | None,
    function: Callable[..., Array],
    shape: Shape,
    dtype: DType,
    allows_fma: bool,
    **options: Any,
) -> Array:
    rounded = force_rounding if allows_fma else block_fma

    def loss(*arrays: Array | None) -> Array:
        wide = [
            x if x is None else replicate(widen_to_float(rounded(x), dtype), shape=shape)
            for x in arrays
        ]
        return cast(function(*wide, **options), dtype)

    grows = any(x is not None and x.shape != shape for x in arrays)
    return (recomputed(loss) if grows else loss)(*arrays)


def apply_weight(weight: Array | None, x: Array) -> Array:
    """`weight * x` for arrays of one shape. A weight of 0 gives 0 even if `x` is infinite."""
    return x if weight is None else _weighted(weight, x)


def _mask_unweighted_inf(weight: Array, x: Array) -> Array:
    return jnp.where((weight == 0) & jnp.isinf(x), 0, x)


def _weighted_backward(g: Array, _: Array, weight: Array, x: Array) -> tuple[Array, Array]:
    return g * _mask_unweighted_inf(weight, x), g * weight


@gradient_rule(_weighted_backward)
def _weighted(weight: Array, x: Array) -> Array:
    return with_derivative_of(operator.mul, lambda w, x: w * _mask_unweighted_inf(w, x), weight, x)


def safe_log(weight: Array, p: Array) -> Array:
    """log(p), for use with `weight`. It is 0 where both are 0, to avoid a derivative of inf * 0."""
    return elementary.log(jnp.where((weight == 0) & (p == 0), 1, p))
