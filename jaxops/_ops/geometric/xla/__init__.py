"""The graph steps in XLA: one formula for each step, and three ways to walk the edges."""

import math
from collections.abc import Callable
from typing import Any

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size, is_static
from jaxops._numerics.workarounds import on_one_copy
from jaxops._ops.geometric.edges import Edges, Slot, features_of, tables_in
from jaxops._ops.geometric.xla.chunks import ChunkWalk, chunk_rows
from jaxops._ops.geometric.xla.formulas import combine, partials, softmax
from jaxops._ops.geometric.xla.rows import RowWalk
from jaxops._ops.geometric.xla.sorting import can_sort
from jaxops._ops.geometric.xla.walk import Walk

__all__ = ["combine", "implementations", "partials", "softmax"]

# Sorting in every call pays for messages this wide, this many elements in all, and this degree.
_MIN_WIDTH, _MIN_ELEMENTS, _MIN_MEAN_DEGREE = 32, 2**22, 2


def implementations(formula: Callable[..., Any]) -> list[Implementation]:
    """The formula along each walk."""

    def along(walk: type[Walk]) -> Callable[..., Any]:
        def run(edges: Edges, operands: Any, **options: Any) -> Any:
            def compute(edges: Edges, operands: Any) -> Any:
                return formula(walk(edges, _width(operands)), operands, **options)

            compares = options.get("kind", "sum") != "sum" or getattr(operands, "winners", None)
            return on_one_copy(compute, edges, operands) if compares else compute(edges, operands)

        return run

    return [
        Implementation("rows", along(RowWalk), ("cpu",), _has_rows, _rows_pay),
        Implementation("chunks", along(ChunkWalk), ("cpu",), pays=_exceeds_one_chunk),
        Implementation("at_once", along(Walk)),
    ]


def _width(operands: Any) -> Size:
    return math.prod(features_of(operands))


def _exceeds_one_chunk(edges: Edges, operands: Any, **_: Any) -> bool:
    count = edges.count("edge")
    return not is_static(count) or count > chunk_rows(_width(operands))


def _has_rows(edges: Edges, operands: Any, **_: Any) -> bool:
    if edges.lists is not None:
        return edges.lists.by_target.owners.size > 0
    # The sort itself counts degrees, by a form with no tables.
    return bool(tables_in(operands)) and is_static(_width(operands)) and can_sort(edges)


def _rows_pay(edges: Edges, operands: Any, *, at: tuple[Slot, ...], **_: Any) -> bool:
    """Rows spare the scatter at the nodes, so it must be as wide as the messages."""
    width, count = _width(operands), edges.count("edge")
    sides = [s.role for s in at if s.role != "edge" and math.prod(s.features) == width]
    if not sides:
        return False
    if edges.lists is not None:
        return _exceeds_one_chunk(edges, operands)
    return (
        width >= _MIN_WIDTH
        and count * width >= _MIN_ELEMENTS
        and count >= _MIN_MEAN_DEGREE * max(map(edges.count, sides))
        # Sorted, a table of the edges would be read at random, which is no gain by itself.
        and any(table.role not in ("edge", *sides) for table in tables_in(operands))
    )
