"""Each way round a fault of XLA.

"Upstream" links the report or, where there is none, the source of the behaviour. "Seen in" gives
the versions of jaxlib that show the fault on CPU, among 0.10.2 to 0.12.2, and
`tests/numerics/test_workarounds.py` shows it on them. A workaround can go once none is supported.
"""

import functools
import itertools
import operator
from typing import Any

import jax.numpy as jnp
import jaxlib
import numpy as np
from jax import Array, lax

from jaxops._core.axes import Axes
from jaxops._core.dtypes import DType, accumulation_dtype, is_complex, is_inexact, widen
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._numerics.loops import true_after


def exact_divide(x: Array, y: Array) -> Array:
    """`x / y`, correctly rounded. Not for a cotangent `x`: it does not look linear to JAX.

    XLA turns division by a broadcast value into multiplication by its reciprocal, after which
    41 / 41 is not 1 and 3e38 / 3e38 is 0. Making the divisor depend on `x` prevents that.

    Upstream: https://github.com/openxla/xla/blob/0057bb15e6341c6f8f236edc2f0400a6dd3c4403/xla/hlo/transforms/simplifiers/algebraic_simplifier.cc
    Seen in: <0.12.1
    """
    return x / jnp.where(jnp.isnan(x), lax.stop_gradient(x), y)


def negative_quotient(x: Array, y: Array) -> Array:
    """`-x / y`, for an `x` that is itself a quotient.

    XLA turns (a / b) / c into a / (b * c), whose product leaves the range long before the result
    does. It does not see through a minus sign between the two.

    Upstream: https://github.com/openxla/xla/blob/0057bb15e6341c6f8f236edc2f0400a6dd3c4403/xla/hlo/transforms/simplifiers/algebraic_simplifier.cc
    Seen in: <0.12.2
    """
    return -x / y


def restoring_nan(extreme: Array, x: Array, axes: Axes) -> Array:
    """The maximum or minimum of `x` over axes, with NaN wherever `x` has one.

    The library that XLA gives large reductions to loses NaN, along with other elements.

    Upstream: https://github.com/openxla/xla/blob/0346930e18a26a0475291c4e2ab6128582fe400c/xla/backends/cpu/ynn_support.cc
    Seen in: <0.12.1
    """
    return jnp.where(jnp.isnan(abs(x).sum(axes, keepdims=True)), jnp.nan, extreme)


def extreme_across(x: Array, kind: str, axes: tuple[Any, ...]) -> Array:
    """The "max" or "min" over mesh axes. `lax.pmax` drops a NaN that only some devices hold.

    Upstream: https://github.com/openxla/xla/blob/057c29b47c9d132e620384a73a12eabe2552b1fc/xla/backends/cpu/collectives/in_process_communicator.cc
    Seen in: <=0.12.2
    """
    extreme = (lax.pmax if kind == "max" else lax.pmin)(x, axes)
    if not is_inexact(x.dtype):
        return extreme
    return jnp.where(lax.pmax(jnp.isnan(x).astype(jnp.int8), axes) > 0, jnp.nan, extreme)


def positive_nan(x: Array) -> Array:
    """`x` as keys to sort by. XLA ranks a NaN whose sign bit is set below every number.

    Upstream: https://github.com/openxla/xla/blob/2e4645e951221ab4a368ccf0b0ab089a4ee64a8d/xla/backends/cpu/runtime/topk_lib.h
    Seen in: <=0.12.2
    """
    return jnp.where(jnp.isnan(x), jnp.nan, x)


def unfoldable(indices: Any) -> Any:
    """A pytree of indices, hidden from constant folding.

    XLA evaluates a scatter of indices that the caller closed over while it compiles, for seconds.

    Upstream: https://github.com/jax-ml/jax/issues/14655
    Seen in: <0.12.1
    """
    return lax.optimization_barrier(indices)


def sum_by_product(matrix: Array, axis: int) -> Array:
    """The sums along one axis of a matrix, as its product with ones.

    XLA gives a reduction to a library that is over twenty times slower along the first axis of a
    wide matrix, and three times slower on rows that are gathered.

    Upstream: https://github.com/jax-ml/jax/issues/25187
    Seen in: <0.11.2
    """
    ones = jnp.ones(matrix.shape[axis], matrix.dtype)
    return jnp.dot(*((ones, matrix) if axis == 0 else (matrix, ones)), precision="highest")


def sum_of_slices(x: Array, kept: Shape) -> Array:
    """The sum over the axes that have size 1 in `kept`, as one fused loop over a few slices.

    The same library is three times slower over axes that are not adjacent.

    Upstream: https://github.com/jax-ml/jax/issues/25187
    Seen in: <0.11.1
    """
    starts = (range(size if own == 1 else 1) for size, own in zip(x.shape, kept, strict=True))
    slices = (
        lax.slice(x, at, tuple(map(operator.add, at, kept))) for at in itertools.product(*starts)
    )
    return functools.reduce(operator.add, map(widen, slices))


def unshared_full(shape: Shape, value: np.ndarray, anchor: Array) -> Array:
    """`jnp.full`, for a loop to update. Give different loops different vectors as `anchor`.

    XLA builds equal constants once, and then copies them for each loop.

    Upstream: https://github.com/openxla/xla/blob/001918b7024cf5f020051a9d25d2dd57a5896aaa/xla/service/hlo_cse.cc
    Seen in: <=0.12.2
    """
    return jnp.full(shape, jnp.where(true_after(anchor), value, 1))


def loop_buffer(shape: Shape, dtype: DType) -> Array:
    """Zeros for a loop to write parts of, never of a half type. Narrow the result afterwards.

    To update part of a bfloat16 array, XLA converts all of it, so a loop takes quadratic time.

    Upstream: https://github.com/openxla/xla/blob/984938c3888591d764b2490a75ab353e3581e6c5/xla/service/float_support.cc
    Seen in: <0.11.2
    """
    return jnp.zeros(shape, accumulation_dtype(dtype))


def updates_in_place() -> bool:
    """Whether a loop may update single elements. One release rewrites the whole array for each.

    Upstream: https://github.com/jax-ml/jax/issues/40101
    Seen in: ==0.11.1
    """
    return jaxlib.__version__ != "0.11.1"


INLINE_LAPACK_WORK = 2**17


def lapack_batch_limit(rows: Size, columns: Size, others: Shape, dtype: DType, cost: int) -> int:
    """How many matrices one LAPACK call may take, if each costs about `cost` n³ steps.

    From 200,000 steps on, counting complex ones thrice, jaxlib spreads a batch over XLA's thread
    pool and blocks until that is done. Two such calls at once can hold every thread, and wait for
    good. `others` holds the sizes of a right-hand side. The link describes the split, not the hang.

    Upstream: https://github.com/jax-ml/jax/pull/39383
    Seen in: <0.11.1
    """
    if not is_static(rows, columns, *others):
        return 1
    work = cost * rows * columns * max(rows, columns, *others) * (3 if is_complex(dtype) else 1)
    return max(INLINE_LAPACK_WORK // work, 1)
