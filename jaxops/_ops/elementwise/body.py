"""Argument checks, type promotion and broadcasting for all binary elementwise ops."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jaxops._core.arguments import ArrayLike, as_alpha, as_array
from jaxops._core.asserts import assert_real
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtype_arguments import check_scalars_fit
from jaxops._core.dtypes import (
    DType,
    accumulation_dtype,
    cast,
    common_dtype,
    common_float_dtype,
    inexact_dtype,
    is_inexact,
)
from jaxops._core.errors import error
from jaxops._core.sizes import Shape
from jaxops._core.staging import compiled
from jaxops._numerics.replication import broadcast_product, replicate
from jaxops._numerics.workarounds import block_fma


class BinaryOp(NamedTuple):
    """The definition of a binary elementwise op.

    Attributes:
        function: The op on two arrays of one shape and dtype.
        gives_float: Whether integers and bools are made floats first.
        takes_bool: Whether both operands may be boolean.
        takes_complex: Whether either may be complex.
        compares: Whether ties matter. Both operands are then rounded to the result's dtype first.
            Otherwise a Python scalar need not fit a half type, so long as the result does.
        broadcasts: Whether `function` takes operands of different shapes itself.
        gives_bool: Whether the result is boolean.
        allows_fma: Whether XLA may fuse the op with its operands' producers into a fused
            multiply-add. Only plain arithmetic allows it. Otherwise the operands are rounded
            first, as if they had been stored in memory.
        gives_float32: Like `gives_float`, but 64-bit integers give float32 too, as in Paddle.
    """

    function: Callable[[Array, Array], Array]
    gives_float: bool = False
    takes_bool: bool = True
    takes_complex: bool = True
    compares: bool = False
    broadcasts: bool = False
    gives_bool: bool = False
    allows_fma: bool = False
    gives_float32: bool = False


def binary(kind: BinaryOp, x: ArrayLike, y: ArrayLike, alpha: ArrayLike = 1) -> Array:
    """Check the arguments, and apply the op to `x` and `alpha * y`."""
    first, second, factor = as_array(x, "x"), as_array(y, "y"), as_alpha(alpha)
    shape = common_shape({"x": first.shape, "y": second.shape})
    dtype = common_dtype(first, second, *(() if factor is None else (factor,)))
    if kind.gives_float:
        dtype = inexact_dtype(dtype)
    if kind.gives_float32:
        dtype = common_float_dtype(first, second)
    check_scalars_fit(dtype, x=x, y=y, alpha=alpha)
    if not kind.takes_complex:
        assert_real(first, "x")
        assert_real(second, "y")
    if dtype == bool and not kind.takes_bool:
        raise error(TypeError, "x and y are both bool; cast one to an integer or float dtype.")
    return _combine(first, second, factor, kind=kind, shape=shape, dtype=dtype)


@compiled
def _combine(
    x: Array, y: Array, alpha: Array | None, *, kind: BinaryOp, shape: Shape, dtype: DType
) -> Array:
    wide = accumulation_dtype(dtype) if is_inexact(dtype) else dtype
    if kind.compares:
        x, y = cast(x, dtype), cast(y, dtype)
    if not kind.allows_fma:
        x, y = block_fma(x), block_fma(y)
    x, y = cast(x, wide), cast(y, wide)
    if alpha is not None:
        y = broadcast_product(y, cast(alpha, y.dtype))
    if not kind.broadcasts:
        x, y = replicate(x, shape=shape), replicate(y, shape=shape)
    return kind.function(x, y) if kind.gives_bool else cast(kind.function(x, y), dtype)
