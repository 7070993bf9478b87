"""NumPy's broadcasting, checked for empty and symbolic sizes too."""

from collections.abc import Mapping

from jax import Array

from jaxops._core.errors import error
from jaxops._core.sizes import Shape


def padded(shape: Shape, rank: int) -> Shape:
    """`shape` with leading ones up to `rank`."""
    return (1,) * (rank - len(shape)) + tuple(shape)


def with_rank(x: Array, rank: int) -> Array:
    """`x` with leading axes of size 1 up to `rank`."""
    return x if x.ndim == rank else x.reshape(padded(x.shape, rank))


def common_shape(shapes: Mapping[str, Shape]) -> Shape:
    """The shape that the named shapes broadcast to."""
    if len(distinct := set(shapes.values())) == 1:
        return distinct.pop()
    rank = max(map(len, distinct))
    result = [1] * rank
    for shape in shapes.values():
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size != 1 and size != result[axis]:
                listing = " with ".join(f"{name} of shape {s}" for name, s in shapes.items())
                raise error(
                    ValueError,
                    f"cannot broadcast {listing}: axis {axis - rank} has sizes {result[axis]} "
                    f"and {size}, which must be equal or 1.",
                )
    return tuple(result)


def check_expands(shape: Shape, target: Shape, name: str) -> None:
    """Require that `shape` broadcasts to `target`, without `target` itself growing."""
    if len(shape) > len(target):
        raise error(
            ValueError,
            f"cannot expand {name} of shape {shape} to {target}: the target needs at least "
            f"{len(shape)} axes.",
        )
    for axis, size in enumerate(shape):
        if size != 1 and size != target[axis - len(shape)]:
            raise error(
                ValueError,
                f"cannot expand {name} of shape {shape} to {target}: axis {axis} has size {size}, "
                "and only an axis of size 1 can grow.",
            )
