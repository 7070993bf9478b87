"""Products of groups of factors, with derivatives that are right when factors are zero."""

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
    broadcast: Callable[..., Array],
) -> Array:
    """The product of each group of `factors`, for a `multiply` that JAX cannot differentiate.

    `multiply` and `add` reduce each group, and `broadcast` gives each factor its group's value. All
    three take `(values, groups)`. Derivatives are exact up to the second order where a factor is
    zero, and at any order elsewhere.
    """

    def others_by_logs(factors: Array, groups: Array) -> Array:
        logs, signs = jnp.log(abs(factors)), jnp.sign(lax.stop_gradient(factors))
        sizes = cast(jnp.exp(broadcast(add(logs, groups), groups) - logs), factors.dtype)
        return sizes * broadcast(multiply(signs, groups), groups) * signs.conj()

    def backward(g: Array, product: Array, factors: Array, groups: Array) -> tuple[Array, None]:
        group_product = broadcast(product, groups)
        # The product of the other factors may fit the dtype even if the full product does not.
        is_out_of_range = (group_product == 0) | jnp.isinf(group_product)
        by_logs = others_by_logs(jnp.where(is_out_of_range, factors, 1), groups)
        others = jnp.where(
            is_out_of_range,
            by_logs,
            quotient(jnp.where(is_out_of_range, 1, group_product), factors),
        )
        return broadcast(g, groups) * others, None

    is_zero = factors == 0
    nonzero = gradient_rule(backward)(multiply)(jnp.where(is_zero, 1, factors), groups)
    # One zero factor enters as z1, and two as z1 * z2. These are 0, but have the right derivatives.
    zeros = jnp.where(is_zero, factors, 0)
    count, total = add(is_zero.astype(jnp.int32), groups), add(zeros, groups)
    pair = (total * total - add(zeros * zeros, groups)) / 2
    of_zeros = jnp.select([count == 0, count == 1, count == 2], [jnp.ones_like(total), total, pair])
    # If a factor is zero, overflow among the others must not turn the product into NaN.
    overflowed = (count > 0) & jnp.isfinite(lax.stop_gradient(add(factors * 0, groups)))
    return jnp.where(overflowed & ~jnp.isfinite(nonzero), 0, nonzero) * of_zeros
