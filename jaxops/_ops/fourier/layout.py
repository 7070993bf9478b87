"""XLA's FFT, with a workaround for its operand's layout on several CPU devices."""

import functools
from collections.abc import Callable

import jax
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint

from jaxops._core.deferred import deferred
from jaxops._core.internals.primitives import Target
from jaxops._numerics.workarounds import materialised


def row_major_fft(x: Array, kind: lax.FftType, lengths: tuple[int, ...]) -> Array:
    """`lax.fft`, without a derivative.

    On CPU an FFT takes on the layout of an all-gather before it, and then fails at run time with
    "RET_CHECK failure ... IsMonotonicWithDim0Major": https://github.com/jax-ml/jax/issues/22484
    """
    is_manual = bool(jax.sharding.get_abstract_mesh().manual_axes)
    return deferred(functools.partial(_lower, is_manual), lambda x: lax.fft(x, kind, lengths), x)


def _lower(is_manual: bool, target: Target, transform: Callable[[Array], Array], x: Array) -> Array:
    if target.platform != "cpu" or not (target.is_partitioned or is_manual):
        return transform(x)
    if target.is_exported:  # A layout constraint cannot be serialised.
        return materialised(transform, x)
    row_major = Layout(major_to_minor=tuple(range(x.ndim)))
    return with_layout_constraint(transform(with_layout_constraint(x, row_major)), row_major)
