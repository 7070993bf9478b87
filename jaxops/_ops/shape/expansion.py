"""Ops that copy an array along axes. Their gradients sum the copies, half types in float32."""

from __future__ import annotations

from collections.abc import Sequence

from jax import Array

from jaxops._core.arguments import ArrayLike, IntsLike, as_array, as_arrays, as_sizes
from jaxops._core.broadcasting import check_expands, common_shape, padded
from jaxops._core.errors import error, op
from jaxops._core.sizes import Shape, check_result_size
from jaxops._core.staging import compiled
from jaxops._numerics.replication import replicate


def _expand(x: Array, shape: Shape) -> Array:
    check_expands(x.shape, shape, "x")
    check_result_size(shape)
    return compiled(replicate)(x, shape=shape)


@op
def expand(x: ArrayLike, shape: IntsLike, name: str | None = None) -> Array:
    """Broadcast `x` to a shape.

    An axis of size 1 can grow to any size, 0 included. An empty axis stays empty.

    Args:
        x: An array of any dtype.
        shape: Static, with at least the rank of `x`. -1 keeps an existing axis; 0 means 0.

    Returns:
        An array of `shape`.

    Examples:
        >>> jaxops.expand([1, 2, 3], [2, -1]).tolist()
        [[1, 2, 3], [1, 2, 3]]
    """
    x, sizes = as_array(x, "x"), as_sizes(shape, "shape", minimum=-1)
    added = len(sizes) - x.ndim
    if -1 in sizes[: max(added, 0)]:
        raise error(
            ValueError,
            f"shape {sizes} has -1 for an axis that x of shape {x.shape} lacks; give its size.",
        )
    if added >= 0:
        sizes = tuple(x.shape[i - added] if n == -1 else n for i, n in enumerate(sizes))
    return _expand(x, sizes)


@op
def broadcast_to(x: ArrayLike, shape: IntsLike, name: str | None = None) -> Array:
    """Broadcast `x` to a shape: `expand` under NumPy's name.

    An axis of size 1 can grow to any size, 0 included. An empty axis stays empty.

    Args:
        x: An array of any dtype.
        shape: Static, with at least the rank of `x`. -1 keeps an existing axis; 0 means 0.

    Returns:
        An array of `shape`.

    Examples:
        >>> jaxops.broadcast_to([[1], [2]], [2, 0]).shape
        (2, 0)
    """
    return expand(x, shape)


@op
def expand_as(x: ArrayLike, y: ArrayLike, name: str | None = None) -> Array:
    """Broadcast `x` to the shape of `y`, which may be empty. Nothing is static.

    Args:
        x: An array of any dtype.
        y: Only its shape is read.

    Returns:
        An array with the shape of `y` and the dtype of `x`.

    Examples:
        >>> jaxops.expand_as([1, 2], jnp.zeros((2, 2))).tolist()
        [[1, 2], [1, 2]]
    """
    return _expand(as_array(x, "x"), as_array(y, "y").shape)


@op
def broadcast_tensors(input: Sequence[ArrayLike], name: str | None = None) -> list[Array]:
    """Broadcast arrays against each other. Nothing is static; size 0 fits only 0 or 1.

    Args:
        input: A list of arrays. Unlike in Paddle, their dtypes may differ.

    Returns:
        A list of arrays of the common shape, each in its own dtype.

    Examples:
        >>> [a.shape for a in jaxops.broadcast_tensors([jnp.ones((2, 1)), jnp.ones(3)])]
        [(2, 3), (2, 3)]
    """
    arrays = as_arrays(input, "input")
    shape = common_shape({f"input[{i}]": x.shape for i, x in enumerate(arrays)})
    return [_expand(x, shape) for x in arrays]


@op
def broadcast_shape(x_shape: IntsLike, y_shape: IntsLike, name: str | None = None) -> list[int]:
    """The shape that two shapes broadcast to. Size 0 fits only 0 or 1.

    Args:
        x_shape: Static. Use a symbolic dimension where Paddle has -1 for an unknown size.
        y_shape: Likewise.

    Returns:
        A list of sizes.

    Examples:
        >>> jaxops.broadcast_shape([2, 1, 3], [0, 1])
        [2, 0, 3]
    """
    given = {"x_shape": x_shape, "y_shape": y_shape}
    return list(common_shape({key: as_sizes(value, key, 0) for key, value in given.items()}))


@op
def tile(x: ArrayLike, repeat_times: IntsLike, name: str | None = None) -> Array:
    """Repeat the whole of `x` along each axis.

    An empty `x` stays empty, and a repeat of 0 gives an empty array.

    Args:
        x: An array of any dtype.
        repeat_times: Static and not negative. It is aligned with the shape of `x` from the
            right, and the shorter of the two is padded with ones.

    Returns:
        An array whose shape is the product of the two, axis by axis.

    Examples:
        >>> jaxops.tile([1, 2], [2, 2]).tolist()
        [[1, 2, 1, 2], [1, 2, 1, 2]]
        >>> jax.grad(lambda x: jaxops.tile(x, [3]).sum())(jnp.ones((1, 2))).tolist()
        [[3.0, 3.0]]
    """
    x, repeats = as_array(x, "x"), as_sizes(repeat_times, "repeat_times", minimum=0)
    repeats = padded(repeats, x.ndim)
    sizes = padded(x.shape, len(repeats))
    check_result_size([count * size for count, size in zip(repeats, sizes, strict=True)])
    return _tile(x, repeats=repeats)


@compiled
def _tile(x: Array, *, repeats: Shape) -> Array:
    """Repeat the whole of `x` along each axis; `repeats` has at least its rank."""
    pairs = list(zip(repeats, padded(x.shape, len(repeats)), strict=True))
    spaced = x.reshape([n for _, size in pairs for n in (1, size)])
    copies = replicate(spaced, shape=tuple(n for pair in pairs for n in pair))
    return copies.reshape([count * size for count, size in pairs])
