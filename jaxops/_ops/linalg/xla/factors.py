"""The LU factorisation and its gradient in XLA. The gradient uses the step `substitute`."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import is_static
from jaxops._numerics.workarounds import exact_divide
from jaxops._ops.linalg.matrices import on_diagonal, split_factors
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.xla import routines
from jaxops._ops.linalg.xla.routines import Run, swap_rows
from jaxops._steps.small_products import matmul

MIN_BLOCK = 128


def factor(run: Run, a: Array, *, pivot: bool) -> tuple[Array, Array]:
    """The XLA implementation of the step `factor`."""
    return run(routines.factor, a) if pivot else _factor_unpivoted(a)


def _factor_unpivoted(a: Array) -> tuple[Array, Array]:
    """Elimination without row exchanges. A zero pivot over a non-zero entry gives infinities."""
    size = jax.core.min_dim(*a.shape[1:])
    row, column = (lax.broadcasted_iota(jnp.int32, a.shape, axis) for axis in (1, 2))

    def eliminate(a: Array, k: Array) -> tuple[Array, None]:
        top, left = lax.dynamic_index_in_dim(a, k, 1), lax.dynamic_index_in_dim(a, k, 2)
        ratios = jnp.where(left == 0, 0, exact_divide(left, lax.dynamic_index_in_dim(top, k, 2)))
        updated = jnp.where(column == k, ratios, a - ratios * top)
        return jnp.where((row > k) & (column >= k), updated, a), None

    steps = lax.iota(jnp.int32, size)
    return lax.scan(eliminate, a, steps)[0], jnp.broadcast_to(steps, (a.shape[0], size))


def gradient(run: Run, lu: Array, pivots: Array | None, g: Array) -> Array:
    """The XLA implementation of the step `lu_vjp`."""
    da = run(_unpivoted_gradient, lu, g)
    return da if pivots is None else swap_rows(da, pivots, undo=True)


def _unpivoted_gradient(lu: Array, g: Array) -> Array:
    # With dL and dU the two triangles of the cotangent, a square A has the gradient
    #     Pᵀ L⁻ᵀ (dU + tril(Lᵀ dL - dU Uᵀ, -1) U⁻ᵀ).
    # Unlike the usual form this never divides by the last pivot, which may well be zero.
    _, height, width = lu.shape
    size = jax.core.min_dim(height, width)
    lower, upper = split_factors(lu)
    d_lower, d_upper = jnp.tril(g[:, :, :size], -1), jnp.triu(g[:, :size])
    square = lu[:, :size, :size]
    square = jnp.where(on_diagonal(square) & (square == 0), 1, square)

    # Transposed throughout, so that U⁻ᵀ on the right becomes U⁻¹ on the left.
    mixed = _above_diagonal(d_lower[:, :size].mT, lower[:, :size]) - _above_diagonal(
        upper, d_upper.mT
    )
    if height != size:
        mixed -= jnp.tril(matmul(d_lower[:, size:].mT, lower[:, size:]))
        mixed = jnp.concatenate([mixed, d_lower[:, size:].mT], 2)
    divided = substitute(square, None, mixed, triangles="U", transpose=False).mT
    top = d_upper + jnp.pad(divided[:, :size], ((0, 0), (0, 0), (0, width - size)))
    da = substitute(square, None, top, triangles="L", transpose=True)
    return da if height == size else jnp.concatenate([da, divided[:, size:]], 1)


def _above_diagonal(upper: Array, lower: Array) -> Array:
    """triu(upper @ lower, 1). Working in column blocks skips two thirds of a large product."""
    size = upper.shape[1]
    if not is_static(size) or size < 2 * MIN_BLOCK:
        return jnp.triu(matmul(upper, lower), 1)
    step = max(MIN_BLOCK, -(-size // 4))
    blocks = [
        matmul(upper[:, : start + step, start:], lower[:, start:, start : start + step])
        for start in range(0, size, step)
    ]
    padded = [jnp.pad(block, ((0, 0), (0, size - block.shape[1]), (0, 0))) for block in blocks]
    return jnp.triu(jnp.concatenate(padded, 2), 1)
