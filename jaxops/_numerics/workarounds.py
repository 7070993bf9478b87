"""Workarounds for bugs and slow paths in XLA, one function for each.

In each docstring, "Upstream" links the bug report or, where there is none, the source of the
behaviour. "Seen in" gives the versions of jaxlib, among 0.10.2 to 0.12.2, that show the bug on CPU,
and `tests/numerics/test_workarounds.py` reproduces it on them. "<0" marks a bug that only
accelerators have. A workaround can be removed once none of its versions is supported.

YNNPACK is the library to which XLA's CPU backend hands large reductions.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import jaxlib.version
import numpy as np
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from jaxops._core.axes import Axes
from jaxops._core.deferred import deferred
from jaxops._core.dtypes import DType, accumulation_dtype, is_complex, is_inexact, widen
from jaxops._core.internals.cotangents import FUSED_SUMS_FAIL
from jaxops._core.internals.primitives import Target
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Shape, Size, is_static, surely_less, with_size
from jaxops._core.surrogates import with_derivative_of
from jaxops._numerics import long_division, quotient_rule

_Result = TypeVar("_Result")
_FOLDS_LARGE_CONSTANTS = jaxlib.version.__version_info__ < (0, 12, 1)
_SQUARES_DIVISORS = jax.__version_info__ < (0, 12, 1)


def force_rounding(x: Array) -> Array:
    """Force a half-precision `x` to be rounded, for an op in which equal values must stay equal.

    XLA computes half types in float32, and skips the rounding for some consumers but not others.

    Upstream: https://github.com/openxla/xla/blob/984938c3888591d764b2490a75ab353e3581e6c5/xla/service/float_support.cc
    Seen in: <=0.12.2
    """
    if not is_inexact(x.dtype) or x.dtype.itemsize >= 4:
        return x
    # Eight bits of exponent keep float16's subnormal numbers.
    return with_derivative_of(
        lambda x: x, lambda x: lax.reduce_precision(x, 8, jnp.finfo(x.dtype).nmant), x
    )


def block_fma(x: Array) -> Array:
    """`force_rounding(x)` that also prevents a fused multiply-add, so that equal values cancel.

    XLA fuses a product that makes `x` with a sum that reads it, so `a * 1.37 - a * 1.37` need not
    be 0. It does not fuse through a select.

    Upstream: https://github.com/openxla/xla/issues/41579
    Seen in: <=0.12.2
    """
    if not is_inexact(x.dtype):
        return x
    return with_derivative_of(
        lambda x: x, lambda x: jnp.where(jnp.isnan(x), jnp.nan, x), force_rounding(x)
    )


def materialised(function: Callable[..., _Result], *arrays: Any) -> _Result:
    """`function(*arrays)`, with each array computed once and stored, not fused into consumers.

    XLA recomputes a cheap value for each consumer, and may round it differently each time. Then no
    element equals the maximum. On CPU it drops optimisation barriers too early to prevent that, but
    it fuses nothing into a branch of a conditional. An array that is stored anyway is not copied.

    Upstream: https://github.com/openxla/xla/issues/41579
    Seen in: <0.12.1
    """
    function = jax.jit(function)  # Traced once.
    types = jax.eval_shape(function, *arrays)

    def never(*_: Any) -> Any:
        return jax.tree.map(lambda t: jnp.zeros(t.shape, t.dtype), types)

    def in_a_branch(*arrays: Any) -> Any:
        taken, other = (lambda *a, f=f: vary_like(f(*a), a) for f in (function, never))
        return lax.cond(lax.optimization_barrier(True), taken, other, *arrays)

    def behind_a_barrier(*arrays: Any) -> Any:
        return vary_like(function(*lax.optimization_barrier(arrays)), arrays)

    return lax.platform_dependent(*arrays, cpu=in_a_branch, default=behind_a_barrier)


def lazy_cond(
    is_usual: Array, usual: Callable[[], _Result], careful: Callable[[], _Result]
) -> _Result:
    """`lax.cond`, for a `careful` branch that must not run unless it is taken.

    For a GPU, XLA's ConditionalSimplifier runs both branches and selects, if they hold only what
    it deems cheap. That includes elementwise ops and reductions of any size. It deems a barrier
    expensive, and one around results that are stored anyway costs nothing.

    Upstream: https://github.com/openxla/xla/blob/001918b7024cf5f020051a9d25d2dd57a5896aaa/xla/service/conditional_simplifier.cc
    Seen in: <0
    """
    # A barrier for each array, so that XLA can drop those that nothing reads.
    return lax.cond(is_usual, usual, lambda: jax.tree.map(lax.optimization_barrier, careful()))


# XLA does not hand a smaller reduction to YNNPACK.
_MIN_FUSED_ELEMENTS = 2**12
# From this rank on, YNNPACK overruns a buffer in a sum of products, at any size.
_HIGH_RANK = 7


def unfused(function: Callable[..., _Result], *arrays: Any) -> _Result:
    """`function(*arrays)`, with no producer or consumer of a large array fused into it.

    XLA fuses a reduction with its operand's producers, and hands the fusion to YNNPACK. Then:

    - If the operand is a broadcast along its first axis, and that axis is reduced together with
      another, threads overwrite each other's partial results.
    - A sum of products of such broadcasts is wrong along any axis.
    - If the operand is a matrix product over three terms, its second tile can be wrong.
    - If it is a matrix product whose right factor is a broadcast along its columns, the result
      holds whatever was in memory.
    - At a high rank, a sum of products crashes the process (jax-ml/jax#40412).

    This function has no derivative.

    Upstream: https://github.com/google/XNNPACK/pull/11243
    Seen in: <0.12.2
    """
    return deferred(_lower_unfused, function, *arrays) if FUSED_SUMS_FAIL else function(*arrays)


def _lower_unfused(target: Target, function: Callable[..., _Result], *arrays: Array) -> _Result:
    is_small = all(surely_less(x.size, _MIN_FUSED_ELEMENTS) and x.ndim < _HIGH_RANK for x in arrays)
    return (
        function(*arrays)
        if is_small or target.platform != "cpu"
        else materialised(function, *arrays)
    )


def with_wide_padding(x: Array, axis: int, width: Size) -> Array:
    """Prepend `width` zeros to an axis: the part of a convolution's padding beyond the filter.

    If the convolution applies that padding itself, it becomes negative padding in the gradient,
    which reads the wrong elements and can read past the array. The gradient of a concatenation is
    just a slice.

    Upstream: https://github.com/openxla/xla/issues/48713
    Seen in: <0.12.2
    """
    zeros = vary_like(jnp.zeros(with_size(x.shape, axis, width), x.dtype), x)
    return x if width == 0 else jnp.concatenate([zeros, x], axis)


def stable_divide(x: Array | float, y: Array) -> Array:
    """`x / y`, for a divisor that may be differentiated, if only by a second derivative.

    JAX's own derivative multiplies by `y**-2`, which in float32 is 0 or inf beyond 1e±19.

    Upstream: https://github.com/jax-ml/jax/blob/jax-v0.10.2/jax/_src/lax/lax.py#L5096
    Seen in: <0.12.1
    """
    return quotient_rule.divide(x, y) if _SQUARES_DIVISORS else x / y


def direct_divide(x: Array, y: Array) -> Array:
    """`x / y` by a true division. JAX cannot transpose it; for that, use `division.quotient`.

    XLA turns division by a broadcast value into multiplication by its reciprocal, after which
    41 / 41 is not 1 and 3e38 / 3e38 is 0. Making the divisor depend on `x` prevents that.

    Upstream: https://github.com/openxla/xla/blob/0057bb15e6341c6f8f236edc2f0400a6dd3c4403/xla/hlo/transforms/simplifiers/algebraic_simplifier.cc
    Seen in: <0.12.1
    """
    return stable_divide(x, jnp.where(jnp.isnan(x), lax.stop_gradient(x), y))


def exact_divide(x: Array, y: Array) -> Array:
    """`direct_divide`, correctly rounded on every platform. It is too slow for an innermost loop.

    For a GPU, XLA asks for a float32 division that may be two ULPs off, so `trunc(a / a)`
    may be 0. A TPU refines a reciprocal.

    Upstream: https://docs.nvidia.com/cuda/parallel-thread-execution/#floating-point-instructions-div
    Seen in: <0
    """
    if jnp.result_type(x, y) != np.float32:
        return direct_divide(x, y)
    operands = jnp.broadcast_arrays(*(jnp.asarray(a, np.float32) for a in (x, y)))
    return with_derivative_of(direct_divide, _rounded_divide, *operands)


@jax.jit
def _rounded_divide(x: Array, y: Array) -> Array:
    by_remainder = functools.partial(long_division.correctly_rounded, direct_divide)
    return lax.platform_dependent(x, y, cpu=direct_divide, default=by_remainder)


def negative_quotient(x: Array, y: Array) -> Array:
    """`-x / y`, for an `x` that is itself a quotient.

    XLA turns (a / b) / c into a / (b * c), whose product leaves the range long before the result
    does. It does not see through a minus sign between the two.

    Upstream: https://github.com/openxla/xla/blob/0057bb15e6341c6f8f236edc2f0400a6dd3c4403/xla/hlo/transforms/simplifiers/algebraic_simplifier.cc
    Seen in: <0.12.2
    """
    return stable_divide(-x, y)


def restoring_nan(extreme: Array, x: Array, axes: Axes) -> Array:
    """The maximum or minimum of `x` over axes, with NaN wherever `x` has one.

    In a large reduction, YNNPACK loses a NaN, along with other elements.

    Upstream: https://github.com/openxla/xla/blob/0346930e18a26a0475291c4e2ab6128582fe400c/xla/backends/cpu/ynn_support.cc
    Seen in: <0.12.1
    """
    return jnp.where(jnp.isnan(abs(x).sum(axes, keepdims=True)), jnp.nan, extreme)


def keeping_nan(picked: Array, x: Array) -> Array:
    """The elementwise maximum or minimum of `x` and another array, with NaN where `x` has it.

    If a large sum reads the result, XLA hands both to YNNPACK, which loses NaN.

    Upstream: https://github.com/openxla/xla/blob/0346930e18a26a0475291c4e2ab6128582fe400c/xla/backends/cpu/ynn_support.cc
    Seen in: <=0.10.2
    """
    return jnp.where(jnp.isnan(x), x, picked) if is_inexact(x.dtype) else picked


def extreme_across(x: Array, kind: str, axes: tuple[Any, ...]) -> Array:
    """The "max" or "min" over mesh axes. `lax.pmax` drops a NaN that only some devices hold.

    Upstream: https://github.com/openxla/xla/blob/057c29b47c9d132e620384a73a12eabe2552b1fc/xla/backends/cpu/collectives/in_process_communicator.cc
    Seen in: <=0.12.2
    """
    extreme = (lax.pmax if kind == "max" else lax.pmin)(x, axes)
    if not is_inexact(x.dtype):
        return extreme
    return jnp.where(lax.pmax(jnp.isnan(x).astype(jnp.int8), axes) > 0, jnp.nan, extreme)


def ordered_bits(x: Array, kind: str) -> Array:
    """Integers that sort like `x`, for a "max" or "min" scatter in which NaN must propagate.

    On an Auto mesh, XLA combines the devices' results as `lax.pmax` would, and so drops a NaN.

    Upstream: https://github.com/openxla/xla/blob/057c29b47c9d132e620384a73a12eabe2552b1fc/xla/backends/cpu/collectives/in_process_communicator.cc
    Seen in: <=0.12.2
    """
    if not is_inexact(x.dtype):
        return x
    limits = np.iinfo(f"int{jnp.finfo(x.dtype).bits}")
    bits = _mirror_negatives(lax.bitcast_convert_type(x, limits.dtype))
    return jnp.where(jnp.isnan(x), limits.dtype.type(getattr(limits, kind)), bits)


def from_ordered_bits(bits: Array, dtype: DType) -> Array:
    """The inverse of `ordered_bits`."""
    return lax.bitcast_convert_type(_mirror_negatives(bits), dtype) if is_inexact(dtype) else bits


def _mirror_negatives(bits: Array) -> Array:
    return jnp.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def top_k_keys(x: Array) -> Array:
    """Keys for `top_k` that sort like `x`, with NaN mapped to infinity and -0 to 0.

    XLA ranks a NaN whose sign bit is set below every number, and a GPU need not keep the sign of a
    NaN that it negates. To free infinity for NaN, each magnitude steps down to the float before it.

    Upstream: https://github.com/openxla/xla/blob/2e4645e951221ab4a368ccf0b0ab089a4ee64a8d/xla/backends/cpu/runtime/topk_lib.h
    Seen in: <=0.12.2
    """
    limits = np.iinfo(f"int{jnp.finfo(x.dtype).bits}")
    bits = lax.bitcast_convert_type(x, limits.dtype)
    lowered = jnp.where(bits & limits.dtype.type(limits.max) > 1, bits - 1, 0)
    return jnp.where(jnp.isnan(x), jnp.inf, lax.bitcast_convert_type(lowered, x.dtype))


def block_constant_folding(indices: Any) -> Any:
    """A pytree of indices, hidden from constant folding.

    If a scatter's indices are constants, XLA spends seconds evaluating it at compile time. Newer
    versions do not, and get no barrier: a scan would save its results for each step.

    Upstream: https://github.com/jax-ml/jax/issues/14655
    Seen in: <0.12.1
    """
    return lax.optimization_barrier(indices) if _FOLDS_LARGE_CONSTANTS else indices


# A matrix product adds term by term, which is too inaccurate for a sum longer than this.
LONGEST_PRODUCT = 2048


def sum_by_product(matrix: Array, axis: int) -> Array:
    """The sums along one axis of a matrix, as its product with ones.

    XLA hands a reduction to YNNPACK, which is over twenty times slower along the first axis of a
    wide matrix, and three times slower on rows that are gathered.

    Upstream: https://github.com/jax-ml/jax/issues/37465
    Seen in: <0.11.2
    """
    if not is_static(matrix.shape[axis]) or matrix.shape[axis] > LONGEST_PRODUCT:
        return matrix.sum(axis)
    ones = jnp.ones(matrix.shape[axis], matrix.dtype)
    return jnp.dot(*((ones, matrix) if axis == 0 else (matrix, ones)), precision="highest")


def sum_of_slices(x: Array, kept: Shape) -> Array:
    """The sum over the axes that have size 1 in `kept`, as one fused loop over a few slices.

    YNNPACK is three times slower over axes that are not adjacent.

    Upstream: https://github.com/jax-ml/jax/issues/37465
    Seen in: <0.11.1
    """
    starts = (range(size if own == 1 else 1) for size, own in zip(x.shape, kept, strict=True))
    slices = (
        lax.slice(x, at, tuple(map(operator.add, at, kept))) for at in itertools.product(*starts)
    )
    return functools.reduce(operator.add, map(widen, slices))


def loop_buffer(shape: Shape, dtype: DType) -> Array:
    """Zeros of at least 32 bits, for a loop to update in slices. Narrow the result afterwards.

    To update part of a bfloat16 array, XLA converts all of it, so a loop takes quadratic time.

    Upstream: https://github.com/openxla/xla/blob/984938c3888591d764b2490a75ab353e3581e6c5/xla/service/float_support.cc
    Seen in: <0.11.2
    """
    return jnp.zeros(shape, accumulation_dtype(dtype))


def row_major_fft(x: Array, kind: lax.FftType, lengths: tuple[int, ...]) -> Array:
    """`lax.fft`, for an operand that may be sharded. It has no derivative.

    On CPU an FFT takes on the layout of an all-gather before it, and then fails at run time with
    "RET_CHECK failure ... IsMonotonicWithDim0Major".

    Upstream: https://github.com/jax-ml/jax/issues/22484
    Seen in: <=0.10.2
    """
    is_manual = bool(jax.sharding.get_abstract_mesh().manual_axes)

    def lower(target: Target, transform: Callable[[Array], Array], x: Array) -> Array:
        if target.platform != "cpu" or not (target.is_partitioned or is_manual):
            return transform(x)
        if target.is_exported:  # A layout constraint cannot be serialised.
            return materialised(transform, x)
        row_major = Layout(major_to_minor=tuple(range(x.ndim)))
        return with_layout_constraint(transform(with_layout_constraint(x, row_major)), row_major)

    return deferred(lower, lambda x: lax.fft(x, kind, lengths), x)


def unsplit_fft(x: Array, lengths: tuple[int, ...]) -> Array:
    """The forward complex `row_major_fft`, which the compiler does not split along its last axis.

    It splits this kind alone, and aborts the process unless the square of the number of devices
    divides the length. So a program for several devices gets the inverse transform, conjugated.

    Upstream: https://github.com/openxla/xla/blob/main/xla/service/spmd/fft_handler.cc
    Seen in: <=0.10.2
    """

    def lower(target: Target, transform: Callable[[Array], Array], x: Array) -> Array:
        if not target.is_partitioned:
            return transform(x)
        y, points = row_major_fft(x.conj(), lax.FftType.IFFT, lengths), math.prod(lengths)
        return lax.complex(y.real * points, y.imag * -points)

    return deferred(lower, lambda x: row_major_fft(x, lax.FftType.FFT, lengths), x)


# Up to this many operations, jaxlib runs a LAPACK batch on the calling thread.
INLINE_LAPACK_WORK = 2**17


def lapack_batch_limit(rows: Size, columns: Size, others: Shape, dtype: DType, cost: int) -> int:
    """How many matrices one LAPACK call may take, if each costs about `cost` n³ operations.

    From 200,000 operations on, counting complex ones thrice, jaxlib's `ParallelBatchMap` spreads a
    batch over XLA's thread pool and blocks until it is done. Two such calls at once can occupy
    every thread and deadlock. `others` holds the sizes of a right-hand side.

    Upstream: https://github.com/jax-ml/jax/blob/jax-v0.10.2/jaxlib/cpu/lapack_kernels.cc
    Seen in: <0.11.1
    """
    if not is_static(rows, columns, *others):
        return 1
    work = cost * rows * columns * max(rows, columns, *others) * (3 if is_complex(dtype) else 1)
    return max(INLINE_LAPACK_WORK // work, 1)
