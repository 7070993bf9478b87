"""Argument checks for images: data formats, and sizes per spatial axis."""

from collections.abc import Sequence
from typing import Any

from jax import Array

from jaxops._core.arguments import ArrayLike, as_array, as_option, as_sizes, describe
from jaxops._core.asserts import assert_rank
from jaxops._core.axes import Axes
from jaxops._core.errors import error
from jaxops._core.sizes import Shape, Size

# By rank: the formats with channels first, and those with channels last.
_FORMATS = {
    3: (("NCW", "NCL"), ("NWC", "NLC")),
    4: (("NCHW",), ("NHWC",)),
    5: (("NCDHW",), ("NDHWC",)),
}
ALL_FORMATS = tuple(name for first, last in _FORMATS.values() for name in first + last)


def as_images(value: ArrayLike, data_format: str | None, *ranks: int) -> tuple[Array, Axes]:
    """The argument `x`, and its spatial axes. By default the channels come first."""
    x = as_array(value, "x")
    assert_rank(x, "x", *ranks)
    first, last = _FORMATS[x.ndim]
    is_last = (
        data_format is not None
        and as_option(data_format, f"data_format, for {x.ndim}-D x,", first + last) in last
    )
    return x, tuple(range(1, x.ndim - 1) if is_last else range(2, x.ndim))


def channel_axis(axes: Axes) -> int:
    """The channel axis of images whose spatial axes are `axes`."""
    return 1 if axes[0] == 2 else len(axes) + 1


def per_axis(value: Any, name: str, count: int, minimum: int = 1) -> Shape:
    """One size per spatial axis, from a list of `count` sizes or from a single size for all."""
    sizes = as_sizes(value, name, minimum)
    is_single = not isinstance(value, (list, tuple, range)) and not getattr(value, "ndim", 0)
    if len(sizes) != count and not is_single:
        raise error(
            ValueError, f"{name} must be one integer or a list of {count}, got {describe(value)}."
        )
    return sizes * count if is_single else sizes


def resized(shape: Shape, axes: Axes, sizes: Sequence[Size]) -> Shape:
    """`shape` with the sizes along `axes` replaced by `sizes`."""
    new = dict(zip(axes, sizes, strict=True))
    return tuple(new.get(axis, size) for axis, size in enumerate(shape))
