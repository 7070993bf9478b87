"""The graph steps in XLA: gather, combine and scatter, in chunks or all at once."""

import math
from collections.abc import Callable
from typing import Any

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import is_static
from jaxops._numerics.workarounds import on_one_copy
from jaxops._ops.geometric.edges import Edges, features_of
from jaxops._ops.geometric.xla.formulas import combine, partials
from jaxops._ops.geometric.xla.walk import Walk

__all__ = ["combine", "implementations", "partials"]

# Messages per step of a CPU loop: a quarter megabyte of float32, which stays in cache.
CHUNK_ELEMENTS = 2**16


def implementations(formula: Callable[..., Any]) -> list[Implementation]:
    """The formula in chunks, which holds no array of edges by features, and at once."""

    def walking(in_chunks: bool) -> Callable[..., Any]:
        def run(edges: Edges, operands: Any, **options: Any) -> Any:
            def compute(edges: Edges, operands: Any) -> Any:
                walk = Walk(edges, _chunk_length(operands) if in_chunks else None)
                return formula(walk, operands, **options)

            compares = options.get("kind", "sum") != "sum" or getattr(operands, "winners", None)
            return on_one_copy(compute, edges, operands) if compares else compute(edges, operands)

        return run

    return [
        Implementation("chunks", walking(True), ("cpu",), pays=_exceeds_one_chunk),
        Implementation("at_once", walking(False)),
    ]


def _chunk_length(operands: Any) -> int:
    width = math.prod(features_of(operands))
    return max(CHUNK_ELEMENTS // max(width if is_static(width) else 64, 16), 1)


def _exceeds_one_chunk(edges: Edges, operands: Any, **_: Any) -> bool:
    count = edges.count("edge")
    return not is_static(count) or count > _chunk_length(operands)
