"""The graph steps in XLA: gather, combine and scatter, in chunks or all at once."""

import math
from collections.abc import Callable
from typing import Any

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import is_static
from jaxops._numerics.workarounds import materialised
from jaxops._ops.geometric.edges import Edges, compares_messages, features_of, reads_few_half_rows
from jaxops._ops.geometric.xla.edge_loop import EdgeLoop
from jaxops._ops.geometric.xla.formulas import combine, spmm_sddmm

__all__ = ["combine", "implementations", "spmm_sddmm"]

# Messages per step of a loop. On a CPU they stay in cache; an accelerator needs many to be busy.
CHUNK_ELEMENTS, BLOCK_ELEMENTS = 2**16, 2**24


def implementations(formula: Callable[..., Any]) -> list[Implementation]:
    """Run the formula in loops that hold no edges-by-features array, or at once for few edges."""

    def looping(length_for: Callable[[Any], int | None]) -> Callable[..., Any]:
        def run(edges: Edges, operands: Any, **options: Any) -> Any:
            def compute(edges: Edges, operands: Any) -> Any:
                return formula(EdgeLoop(edges, length_for(operands)), operands, **options)

            compares = compares_messages(operands, options)
            return materialised(compute, edges, operands) if compares else compute(edges, operands)

        return run

    return [
        Implementation(
            "chunks", looping(_chunk_length), ("cpu",), is_faster=_exceeds(_chunk_length)
        ),
        Implementation("blocks", looping(_block_length), is_faster=_exceeds(_block_length)),
        Implementation("at_once", looping(lambda _: None)),
    ]


def _edges_in(elements: int, operands: Any) -> int:
    width = math.prod(features_of(operands))
    return max(elements // max(width if is_static(width) else 64, 16), 1)


def _chunk_length(operands: Any) -> int:
    return _edges_in(CHUNK_ELEMENTS, operands)


def _block_length(operands: Any) -> int:
    return _edges_in(BLOCK_ELEMENTS, operands)


def _exceeds(length_for: Callable[[Any], int]) -> Callable[..., bool]:
    def is_faster(edges: Edges, operands: Any, **_: Any) -> bool:
        if reads_few_half_rows(edges, operands):
            return False  # XLA would widen the whole table ahead of a loop.
        count = edges.count("edge")
        return not is_static(count) or count > length_for(operands)

    return is_faster
