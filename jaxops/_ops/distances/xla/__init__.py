"""The distance steps in XLA: tiles of the result, by a checked matrix product or by differences."""

import functools
import math
from collections.abc import Callable
from typing import Any

from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import is_static, surely_less
from jaxops._numerics.workarounds import on_one_copy
from jaxops._ops.distances.xla.tiles import distances, gradients

__all__ = ["distances", "gradients", "implementations"]

# Below this many differences in all, one broadcast is the fastest way.
_SMALL_PROBLEM = 2**16
# With fewer features, differences cost no more than the product, and near pairs are common.
_MIN_PRODUCT_FEATURES = 12


def implementations(formula: Callable[..., Any]) -> list[Implementation]:
    """The formula on tiles that fit a CPU's cache, and on blocks for a compiler that fuses them."""

    def on(in_cache: bool, by_product: bool) -> Callable[..., Any]:
        def run(*arrays: Array, p: float, **options: Any) -> Any:
            compute = functools.partial(
                formula, p=p, in_cache=in_cache, by_product=by_product, **options
            )
            # The gradient finds the largest difference by comparing.
            return on_one_copy(compute, *arrays) if p == math.inf else compute(*arrays)

        return run

    return [
        Implementation("product_tiles", on(True, True), ("cpu",), _allows_product, _product_pays),
        Implementation("product_blocks", on(False, True), None, _allows_product, _product_pays),
        Implementation("difference_tiles", on(True, False), ("cpu",), pays=_is_large),
        Implementation("difference_blocks", on(False, False)),
    ]


def _is_large(x: Array, y: Array, *_: Array, **__: Any) -> bool:
    sizes = (*x.shape, y.shape[1])
    return not is_static(*sizes) or math.prod(sizes) > _SMALL_PROBLEM


def _allows_product(*_: Array, p: float, mode: str, **__: Any) -> bool:
    return p == 2 and mode != "differences"


def _product_pays(x: Array, y: Array, *_: Array, mode: str, **__: Any) -> bool:
    return mode == "product" or (
        _is_large(x, y) and not surely_less(x.shape[2], _MIN_PRODUCT_FEATURES)
    )
