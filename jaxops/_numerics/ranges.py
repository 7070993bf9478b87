"""Avoiding overflow and underflow in intermediates, at no cost for ordinary input."""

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
from jaxops._numerics.workarounds import exact_divide, lazy_cond

_Tree = TypeVar("_Tree")

# Terms that are divided by this cannot overflow in a sum of any length that jaxops allows.
HEADROOM = 2.0**40


def with_fallback(
    is_accurate: Array, fast: Callable[[], _Tree], guarded: Callable[[], _Tree]
) -> _Tree:
    """`fast()` where `is_accurate`, and `guarded()` elsewhere, which runs only if it is needed.

    This has no derivative: use it under a gradient rule, in a step, or with `with_derivative_of`.
    """

    def mixed() -> _Tree:
        return jax.tree.map(functools.partial(jnp.where, is_accurate), fast(), guarded())

    return lazy_cond(all_in_batch(is_accurate), lambda: vary_like(fast(), is_accurate), mixed)


@custom_vmap
def all_in_batch(flags: Array) -> Array:
    """`flags.all()`, reduced over the batch of a vmap too.

    Use it as the predicate of `lax.cond`, which runs both branches if its predicate is mapped.
    """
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


def reciprocal_scale(largest: Array) -> Array:
    """A power of two, never 0, that brings `largest` to between 1/2 and 4. Scaling is exact."""
    exponent = jnp.minimum(exponent_of(largest), -jnp.finfo(largest.dtype).minexp)
    return times_power_of_two(jnp.ones_like(largest), -exponent)


def times_power_of_two(x: Array, exponent: Array) -> Array:
    """`x * 2**exponent`, exact if the result fits the dtype, even if `2**exponent` does not."""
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
