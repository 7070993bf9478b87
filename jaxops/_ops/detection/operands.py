"""The argument check that ops on boxes share."""

from collections.abc import Callable
from typing import Any

from jaxops._core.arguments import ArrayLike, as_array
from jaxops._core.asserts import assert_axis_size, assert_rank, assert_real


def as_boxes(
    value: ArrayLike, name: str, rank: int = 2, convert: Callable[..., Any] = as_array
) -> Any:
    """A real array with four numbers along its last axis."""
    boxes = convert(value, name)
    assert_real(boxes, name, "it holds coordinates")
    assert_rank(boxes, name, rank)
    assert_axis_size(boxes, name, -1, 4, "for the four numbers of a box")
    return boxes
