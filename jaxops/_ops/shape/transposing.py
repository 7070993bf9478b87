"""Ops that reorder an array's axes."""

from __future__ import annotations

from jax import Array, lax

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_sizes
from jaxops._core.asserts import assert_rank
from jaxops._core.axes import as_axis
from jaxops._core.errors import error, op
from jaxops._core.staging import jit_with_options

# This needs no `compiled`: on explicit meshes, JAX's own sharding rule for a transpose is exact.
_transpose = jit_with_options(lax.transpose)


def _permuted(x: Array, name: str, order: IntsLike, order_name: str) -> Array:
    given = as_sizes(order, order_name)
    axes = tuple(as_axis(item, x.ndim, f"{order_name} entry") for item in given)
    if sorted(axes) != list(range(x.ndim)):
        raise error(
            ValueError,
            f"{order_name} must name each axis of {name}, of shape {x.shape}, once; got {given}.",
        )
    return _transpose(x, permutation=axes)


@op
def transpose(x: ArrayLike, perm: IntsLike, name: str | None = None) -> Array:
    """Reorder the axes of `x`.

    Args:
        x: An array of any dtype, possibly empty.
        perm: Static. Each axis of `x` once, in its new order.

    Returns:
        An array whose axis i is axis `perm[i]` of `x`.

    Examples:
        >>> jaxops.transpose(jnp.ones((2, 3, 4)), [2, 0, 1]).shape
        (4, 2, 3)
    """
    return _permuted(as_array(x, "x"), "x", perm, "perm")


@op
def permute(input: ArrayLike, dims: IntsLike, name: str | None = None) -> Array:
    """`transpose`, with PyTorch's names for its arguments.

    Examples:
        >>> jaxops.permute(jnp.ones((2, 3, 4)), [2, 0, 1]).shape
        (4, 2, 3)
    """
    return _permuted(as_array(input, "input"), "input", dims, "dims")


@op
def t(input: ArrayLike, name: str | None = None) -> Array:
    """The transpose of a matrix. A vector or a scalar stays as it is.

    Args:
        input: An array of any dtype and at most two axes, possibly empty.

    Returns:
        An array of the reversed shape.

    Examples:
        >>> jaxops.t([[1, 2]]).tolist()
        [[1], [2]]
    """
    x = as_array(input, "input")
    assert_rank(x, "input", 0, 1, 2)
    return _transpose(x, permutation=tuple(reversed(range(x.ndim))))


@op
def moveaxis(
    x: ArrayLike, source: IntsLike, destination: IntsLike, name: str | None = None
) -> Array:
    """Move some axes to new positions. The others keep their order.

    Args:
        x: An array of any dtype, possibly empty.
        source: Static. One axis, or several distinct ones.
        destination: Static. As many distinct positions.

    Returns:
        An array of the rank of `x`.

    Examples:
        >>> jaxops.moveaxis(jnp.ones((2, 3, 4)), 0, -1).shape
        (3, 4, 2)
    """
    x = as_array(x, "x")
    old, new = (
        [as_axis(item, x.ndim, key) for item in as_sizes(value, key)]
        for key, value in (("source", source), ("destination", destination))
    )
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        raise error(
            ValueError,
            f"source and destination must name as many distinct axes, got {old} and {new}.",
        )
    moved, others = dict(zip(new, old, strict=True)), (i for i in range(x.ndim) if i not in old)
    return _transpose(
        x, permutation=tuple(moved[i] if i in moved else next(others) for i in range(x.ndim))
    )
