"""The operand and result types of the distance steps."""

import jax
from jax import Array

# (x, y), or (x,) for the pairs i < j. Each is (batch, count, features).
Points = tuple[Array, ...]


def pair_type(points: Points) -> jax.ShapeDtypeStruct:
    """The shape and dtype of an array with one value per pair of points."""
    (batch, rows, _), dtype = points[0].shape, points[0].dtype
    if len(points) == 2:
        return jax.ShapeDtypeStruct((batch, rows, points[1].shape[1]), dtype)
    # JAX cannot tell that a symbolic count is not negative.
    return jax.ShapeDtypeStruct((batch, jax.core.max_dim(rows * (rows - 1) // 2, 0)), dtype)
