"""Products whose derivatives survive zero factors."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import cast
from jaxops._core.rules import gradient_rule
from jaxops._numerics.division import quotient


def grouped_product(
    factors: Array,
    groups: Array | None,
    multiply: Callable[..., Array],
    add: Callable[..., Array],
    spread: Callable[..., Array],
) -> Array:
    """The product of each group of `factors`, where JAX has no derivative for it.

    `multiply` and `add` reduce each group, and `spread` hands each factor its group's value; all
    take `(values, groups)`. Derivatives are exact up to the second at zeros, and at any order
    elsewhere.
    """

    def others_by_logs(factors: Array, groups: Array) -> Array:
        logs, signs = jnp.log(abs(factors)), jnp.sign(lax.stop_gradient(factors))
        sizes = cast(jnp.exp(spread(add(logs, groups), groups) - logs), factors.dtype)
        return sizes * spread(multiply(signs, groups), groups) * signs.conj()

    def backward(g: Array, product: Array, factors: Array, groups: Array) -> tuple[Array, None]:
        whole = spread(product, groups)
        # The other factors' product may fit the dtype where that of all does not.
        is_lost = (whole == 0) | jnp.isinf(whole)
        by_logs = others_by_logs(jnp.where(is_lost, factors, 1), groups)
        others = jnp.where(is_lost, by_logs, quotient(jnp.where(is_lost, 1, whole), factors))
        return spread(g, groups) * others, None

    is_zero = factors == 0
    nonzero = gradient_rule(backward)(multiply)(jnp.where(is_zero, 1, factors), groups)
    # The zeros enter as polynomials that vanish but keep their derivatives: z1, then z1 * z2.
    zeros = jnp.where(is_zero, factors, 0)
    count, total = add(is_zero.astype(jnp.int32), groups), add(zeros, groups)
    pair = (total * total - add(zeros * zeros, groups)) / 2
    of_zeros = jnp.select([count == 0, count == 1, count == 2], [jnp.ones_like(total), total, pair])
    # Beside a zero, overflow among the other factors must not turn the product into NaN.
    overflowed = (count > 0) & jnp.isfinite(lax.stop_gradient(add(factors * 0, groups)))
    return jnp.where(overflowed & ~jnp.isfinite(nonzero), 0, nonzero) * of_zeros
