"""The distance matrix and its gradient, assembled from tiles."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxops._core import staging
from jaxops._core.rules import gradient_rule
from jaxops._core.sizes import is_static
from jaxops._kernels.distance import euclid, exact
from jaxops._kernels.loops import Window, even_limit, nth_window, sweep

_Carry = TypeVar("_Carry")

# Below this many differences in all, one broadcast is the fastest way.
SMALL_PROBLEM = 2**16
CPU_TILE = 512
_ACCELERATOR_TILE = 8192
# With fewer features, differences cost no more than the product, and near pairs are common.
_MIN_PRODUCT_FEATURES = 12


class _Tile(NamedTuple):
    batch: Window
    rows: Window
    columns: Window

    def points(self, x: Array, y: Array) -> tuple[Array, Array]:
        return _block(x, self.batch, self.rows), _block(y, self.batch, self.columns)

    def fresh(self) -> Array:
        batch, rows, columns = (window.fresh() for window in self)
        return batch[:, None, None] & rows[None, :, None] & columns[None, None, :]


def _starts(x: Array, windows: tuple[Window, ...]) -> list[Array]:
    starts = [window.start for window in windows] + [0] * (x.ndim - len(windows))
    return [jnp.asarray(start, jnp.int32) for start in starts]


def _block(x: Array, *windows: Window) -> Array:
    sizes = (*(window.size for window in windows), *x.shape[len(windows) :])
    return lax.dynamic_slice(x, _starts(x, windows), sizes, allow_negative_indices=False)


def _put(x: Array, block: Array, *windows: Window) -> Array:
    return lax.dynamic_update_slice(x, block, _starts(x, windows), allow_negative_indices=False)


def _is_small(x: Array, y: Array) -> bool:
    sizes = (*x.shape, y.shape[1])
    return is_static(*sizes) and math.prod(sizes) <= SMALL_PROBLEM


def _over_tiles(
    step: Callable[[_Carry, _Tile, exact.Fold], _Carry],
    start: _Carry,
    x: Array,
    y: Array,
    upper: bool,
) -> _Carry:
    (batch, rows, _), columns = x.shape, y.shape[1]

    def walk(side: int, fold: exact.Fold) -> _Carry:
        height, width = even_limit(rows, side), even_limit(columns, side)
        area = math.prod(min(n, side) if is_static(n) else side for n in (rows, columns))

        if upper and is_static(rows) and rows > side:
            pairs = np.stack(np.triu_indices(-(-rows // height)), 1).astype(np.int32)

            def over_pairs(carry: _Carry, pair: Window) -> _Carry:
                i, j = (nth_window(n, rows, height) for n in pair.read(jnp.asarray(pairs))[0])
                return step(carry, _Tile(Window(0, batch, 0), i, j), fold)

            return sweep(over_pairs, start, len(pairs), 1, (x, y))

        def over_columns(carry: _Carry, b: Window, i: Window) -> _Carry:
            return sweep(lambda c, j: step(c, _Tile(b, i, j), fold), carry, columns, width, (x, y))

        def over_rows(carry: _Carry, b: Window) -> _Carry:
            return sweep(lambda c, i: over_columns(c, b, i), carry, rows, height, (x, y))

        return sweep(over_rows, start, batch, even_limit(batch, side**2 // area), (x, y))

    on_accelerator = functools.partial(walk, _ACCELERATOR_TILE, exact.fold_at_once)
    if _is_small(x, y):
        return on_accelerator()
    return staging.by_platform(
        cpu=lambda: walk(CPU_TILE, exact.fold_in_steps), accelerator=on_accelerator
    )


def _uses_product(x: Array, y: Array, p: float, mode: str) -> bool:
    if p != 2 or mode != "accurate":
        return p == 2 and mode == "product"
    features = x.shape[2]
    return not _is_small(x, y) and not (is_static(features) and features < _MIN_PRODUCT_FEATURES)


def _distance_matrix_backward(
    g: Array, norms: Array, x: Array, y: Array, *, p: float, mode: str, upper: bool
) -> tuple[Array | None, Array | None]:
    if p == 0:
        return None, None

    def step(totals: tuple[Array, Array], tile: _Tile, fold: exact.Fold) -> tuple[Array, Array]:
        points = tile.points(x, y)

        def load() -> tuple[Array, Array]:
            return jnp.where(tile.fresh(), _block(g, *tile), 0), _block(norms, *tile)

        def exactly() -> tuple[Array, Array]:
            return exact.gradients(*load(), *points, p, fold)

        if _uses_product(x, y, p, mode):
            dx, dy = euclid.gradients(load, *points, exactly if mode == "accurate" else None)
        else:
            dx, dy = exactly()
        old_x, old_y = tile.points(*totals)
        return (
            _put(totals[0], old_x + dx, tile.batch, tile.rows),
            _put(totals[1], old_y + dy, tile.batch, tile.columns),
        )

    return _over_tiles(
        step, (jnp.zeros(x.shape, x.dtype), jnp.zeros(y.shape, y.dtype)), x, y, upper
    )


@gradient_rule(_distance_matrix_backward)
def distance_matrix(x: Array, y: Array, *, p: float, mode: str, upper: bool) -> Array:
    """(B, N, D) and (B, M, D) to (B, N, M). `mode` is "accurate", "product" or "differences".

    With `upper`, only what lies above the diagonal of a square result is sure to be computed.
    """

    def step(norms: Array, tile: _Tile, fold: exact.Fold) -> Array:
        points = tile.points(x, y)
        exactly = functools.partial(exact.distances, *points, p, fold)
        if not _uses_product(x, y, p, mode):
            return _put(norms, exactly(), *tile)
        return _put(
            norms, euclid.distances(*points, exactly if mode == "accurate" else None), *tile
        )

    return _over_tiles(step, jnp.zeros((*x.shape[:2], y.shape[1]), x.dtype), x, y, upper)
