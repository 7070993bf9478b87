"""The distance steps in XLA, tile by tile, from a checked matrix product or from differences."""

import functools
import math
from collections.abc import Callable
from typing import Any

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import is_static, surely_less
from jaxops._numerics.workarounds import materialised
from jaxops._ops.distances.pairs import Points
from jaxops._ops.distances.xla.tiles import cdist_jvp, distances, gradients

__all__ = ["cdist_jvp", "distances", "gradients", "implementations"]

# Below this many coordinate differences in total, a single broadcast is fastest.
_SMALL_PROBLEM = 2**16
# With fewer features, differences cost no more than the product, and near pairs are common.
_MIN_PRODUCT_FEATURES = 12


def implementations(
    formula: Callable[..., Any], *, by_product: bool = True
) -> list[Implementation]:
    """Implementations of `formula`: tiles that fit a CPU's cache, or blocks for an accelerator."""

    def variant(in_cache: bool, **method: bool) -> Callable[..., Any]:
        def run(*arrays: Any, **options: Any) -> Any:
            compute = functools.partial(formula, in_cache=in_cache, **method, **options)
            # The gradient finds the largest difference by equality, so XLA must not recompute the
            # operands with different rounding.
            compares = options.get("p") == math.inf
            return materialised(compute, *arrays) if compares else compute(*arrays)

        return run

    rules = _allows_product, _product_is_faster
    products = [
        Implementation("product_tiles", variant(True, by_product=True), ("cpu",), *rules),
        Implementation("product_blocks", variant(False, by_product=True), None, *rules),
    ]
    return [
        *(products if by_product else []),
        Implementation("difference_tiles", variant(True), ("cpu",), is_faster=_is_large),
        Implementation("difference_blocks", variant(False)),
    ]


def _is_large(points: Points, *_: Any, **__: Any) -> bool:
    sizes = (*points[0].shape, points[-1].shape[1])
    return not is_static(*sizes) or math.prod(sizes) > _SMALL_PROBLEM


def _allows_product(*_: Any, p: float, mode: str, **__: Any) -> bool:
    return p == 2 and mode != "differences"


def _product_is_faster(points: Points, *_: Any, mode: str, **__: Any) -> bool:
    return mode == "product" or (
        _is_large(points) and not surely_less(points[0].shape[2], _MIN_PRODUCT_FEATURES)
    )
