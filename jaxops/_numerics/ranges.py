"""Keeping intermediates in range, at no cost to input that needs no help."""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap

from jaxops._core.dtypes import cast
from jaxops._core.sharding import vary_like
from jaxops._numerics.workarounds import exact_divide

_Tree = TypeVar("_Tree")

# Terms that are this much smaller cannot overflow in a sum of any length that jaxops allows.
HEADROOM = 2.0**40


def with_fallback(
    is_sound: Array, quick: Callable[[], _Tree], guarded: Callable[[], _Tree]
) -> _Tree:
    """`quick()` where it is sound. `guarded()` runs only if it is unsound somewhere.

    This has no derivative: use it under a gradient rule, in a step, or with `with_derivative_of`.
    """

    def mixed() -> _Tree:
        return jax.tree.map(functools.partial(jnp.where, is_sound), quick(), guarded())

    return lax.cond(all_in_batch(is_sound), lambda: vary_like(quick(), is_sound), mixed)


@custom_vmap
def all_in_batch(flags: Array) -> Array:
    """Whether all are set, in the whole batch under vmap: a mapped branch runs both sides."""
    return flags.all()


all_in_batch.def_vmap(lambda _, __, flags: (all_in_batch(flags), False))


def mean_in_range(total: Array, count: Array, scaled_total: Callable[[float], Array]) -> Array:
    """`total / count`, also where the total overflowed. `scaled_total(s)` sums `s * term`."""

    def guarded() -> Array:
        return exact_divide(scaled_total(1 / HEADROOM), count) * HEADROOM

    return with_fallback(jnp.isfinite(total), lambda: exact_divide(total, count), guarded)


def exponent_of(x: Array) -> Array:
    """The e for which |x| / 2**e is in [1/2, 1); 0 for 0, infinity and NaN."""
    # Newer versions of jnp.frexp trace late, when a scoped x64 may have ended.
    size = jnp.abs(x)
    limits = jnp.finfo(size.dtype)
    biased = lax.bitcast_convert_type(size, np.dtype(f"int{limits.bits}")) >> limits.nmant
    is_normal = (size >= limits.tiny) & (size <= limits.max)
    return jnp.where(is_normal, biased.astype(jnp.int32) + limits.minexp, 0)


def times_power_of_two(x: Array, exponent: Array) -> Array:
    """`x * 2**exponent`, exactly, if the result fits. The power itself need not."""
    limits = jnp.finfo(x.dtype)
    bits = np.dtype(f"int{limits.bits}")

    def power(exponent: Array) -> Array:
        biased = (
            jnp.clip(exponent, limits.minexp, limits.maxexp - 1).astype(bits) + 1 - limits.minexp
        )
        return cast(lax.bitcast_convert_type(biased << limits.nmant, limits.dtype), x.dtype)

    # The selection keeps XLA from multiplying the two powers first.
    halfway = x * power(exponent // 2)
    return jnp.where(exponent == 0, x, halfway) * power(exponent - exponent // 2)
