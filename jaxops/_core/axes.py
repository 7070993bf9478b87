"""Validation of axis arguments, and the shapes of reductions."""

from typing import Any

from jaxops._core.arguments import as_int, as_sizes
from jaxops._core.errors import error
from jaxops._core.sizes import Shape

Axes = tuple[int, ...]


def as_axis(axis: Any, rank: int, name: str = "axis") -> int:
    """A non-negative axis. As in Paddle, a scalar accepts 0 and -1."""
    axis, count = as_int(axis, name), max(rank, 1)
    if not -count <= axis < count:
        raise error(
            ValueError,
            f"{name} {axis} is out of range for rank {rank}: expected {-count} to {count - 1}.",
        )
    return axis % count


def as_axes(axis: Any, rank: int, name: str = "axis") -> Axes:
    """Distinct axes in ascending order; None and an empty list mean all."""
    if type(axis) is int and rank:
        return (as_axis(axis, rank, name),)
    given = () if axis is None else as_sizes(axis, name)
    axes = sorted({as_axis(item, rank, name) for item in given})
    if len(axes) != len(given):
        raise error(ValueError, f"{name} {given} names an axis twice; each may stand once.")
    return tuple(axes) if axes and rank else tuple(range(rank))


def reduced_shape(shape: Shape, axes: Axes, keepdim: bool) -> Shape:
    """The shape that a reduction over `axes` leaves."""
    if keepdim:
        return tuple(1 if i in axes else size for i, size in enumerate(shape))
    return tuple(size for i, size in enumerate(shape) if i not in axes)


def check_not_empty(shape: Shape, axes: Axes, name: str, quantity: str) -> None:
    """Refuse an empty axis, for a reduction that has no identity. `quantity` names its result."""
    for axis in axes:
        if shape[axis] == 0:
            raise error(
                ValueError,
                f"{name} of shape {shape} is empty along axis {axis}, and {quantity} needs at "
                "least one element.",
            )
