"""Moving elements about. JAX's own derivatives of these are already the best."""

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dtypes import DType, cast
from jaxops._core.sizes import Shape
from jaxops._core.staging import jit_with_options, kernel


@kernel
def reshape(x: Array, *, shape: Shape) -> Array:
    """`x` in a shape of the same size."""
    return lax.reshape(x, shape)


@jit_with_options
def transpose(x: Array, *, perm: tuple[int, ...]) -> Array:
    """`x` with its axes reordered. Explicit meshes have an exact rule for this."""
    return lax.transpose(x, perm)


@kernel
def join(*arrays: Array, axis: int, new_axis: bool, dtype: DType) -> Array:
    """The arrays side by side along an existing or a new axis."""
    return (jnp.stack if new_axis else jnp.concatenate)([cast(x, dtype) for x in arrays], axis)


@kernel
def split(x: Array, *, sizes: Shape, axis: int) -> list[Array]:
    """Consecutive parts of `x`."""
    return list(lax.split(x, sizes, axis))
