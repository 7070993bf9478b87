"""The distance matrix and its gradient, assembled from tiles."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.sizes import is_static
from jaxops._numerics.long_sums import add_to, running_sum
from jaxops._numerics.loops import Window, even_limit, nth_window, read_block, sweep, write_block
from jaxops._ops.distances.xla import differences, product

_Carry = TypeVar("_Carry")

CACHE_SIDE, BLOCK_SIDE = 512, 8192


def distances(
    x: Array, y: Array, *, p: float, mode: str, upper: bool, in_cache: bool, by_product: bool
) -> Array:
    """The step `steps.distances`."""

    def visit(norms: Array, tile: _Tile) -> Array:
        points = tile.points(x, y)
        exactly = functools.partial(differences.distances, *points, p, _fold(in_cache))
        if not by_product:
            return write_block(norms, exactly(), *tile)
        return write_block(
            norms, product.distances(*points, exactly if mode == "accurate" else None), *tile
        )

    start = jnp.zeros((*x.shape[:2], y.shape[1]), x.dtype)
    return _over_tiles(visit, start, x, y, upper, in_cache)


def gradients(
    x: Array,
    y: Array,
    norms: Array,
    g: Array,
    *,
    p: float,
    mode: str,
    upper: bool,
    in_cache: bool,
    by_product: bool,
) -> tuple[Array, Array]:
    """The step `steps.distance_gradients`."""

    def visit(totals: Any, tile: _Tile) -> Any:
        points = tile.points(x, y)

        def load() -> tuple[Array, Array]:
            return jnp.where(tile.fresh(), read_block(g, *tile), 0), read_block(norms, *tile)

        def exactly() -> tuple[Array, Array]:
            return differences.gradients(*load(), *points, p, _fold(in_cache))

        if by_product:
            dx, dy = product.gradients(load, *points, exactly if mode == "accurate" else None)
        else:
            dx, dy = exactly()
        return (
            _add_block(totals[0], dx, tile.batch, tile.rows),
            _add_block(totals[1], dy, tile.batch, tile.columns),
        )

    def zeros(points: Array, others: Array) -> tuple[Array, ...]:
        return running_sum(jnp.zeros(points.shape, points.dtype), others.shape[1] // CACHE_SIDE)

    dx, dy = _over_tiles(visit, (zeros(x, y), zeros(y, x)), x, y, upper, in_cache)
    return dx[0], dy[0]


def _add_block(running: tuple[Array, ...], term: Array, *windows: Window) -> tuple[Array, ...]:
    blocks = add_to([read_block(part, *windows) for part in running], term)
    return tuple(write_block(*pair, *windows) for pair in zip(running, blocks, strict=True))


def _fold(in_cache: bool) -> differences.Fold:
    return differences.fold_in_steps if in_cache else differences.fold_at_once


class _Tile(NamedTuple):
    batch: Window
    rows: Window
    columns: Window

    def points(self, x: Array, y: Array) -> tuple[Array, Array]:
        return read_block(x, self.batch, self.rows), read_block(y, self.batch, self.columns)

    def fresh(self) -> Array:
        batch, rows, columns = (window.fresh() for window in self)
        return batch[:, None, None] & rows[None, :, None] & columns[None, None, :]


def _over_tiles(
    visit: Callable[[_Carry, _Tile], _Carry],
    start: _Carry,
    x: Array,
    y: Array,
    upper: bool,
    in_cache: bool,
) -> _Carry:
    (batch, rows, _), columns = x.shape, y.shape[1]
    side = CACHE_SIDE if in_cache else BLOCK_SIDE
    height, width = even_limit(rows, side), even_limit(columns, side)
    area = math.prod(min(n, side) if is_static(n) else side for n in (rows, columns))

    def over_upper_tiles(carry: _Carry, b: Window) -> _Carry:
        pairs = np.stack(np.triu_indices(-(-rows // height)), 1).astype(np.int32)

        def visit_pair(carry: _Carry, pair: Window) -> _Carry:
            i, j = (nth_window(n, rows, height) for n in pair.read(jnp.asarray(pairs))[0])
            return visit(carry, _Tile(b, i, j))

        with jax.named_scope("jaxops.upper_tiles"):
            return sweep(visit_pair, carry, len(pairs), 1, (x, y))

    def over_columns(carry: _Carry, b: Window, i: Window) -> _Carry:
        return sweep(lambda c, j: visit(c, _Tile(b, i, j)), carry, columns, width, (x, y))

    def over_rows(carry: _Carry, b: Window) -> _Carry:
        return sweep(lambda c, i: over_columns(c, b, i), carry, rows, height, (x, y))

    over_item = over_upper_tiles if upper and is_static(rows) and rows > side else over_rows
    return sweep(over_item, start, batch, even_limit(batch, side**2 // area), (x, y))
