"""The distance matrix and its gradient, assembled from tiles."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array

from jaxops._core.sizes import is_static
from jaxops._numerics.long_sums import add_to, running_sum
from jaxops._numerics.loops import Window, even_limit, read_block, scan_windows, write_block
from jaxops._ops.distances.pairs import Points
from jaxops._ops.distances.xla import derivatives, differences, product
from jaxops._ops.distances.xla.triangle import symmetric, upper_triangle

_Carry = TypeVar("_Carry")

CACHE_SIDE, BLOCK_SIDE = 512, 4096


def distances(
    points: Points, *, p: float, mode: str, squared: bool, in_cache: bool, by_product: bool = False
) -> Array:
    """The XLA implementation of `steps.distances`."""

    def of_tile(tile: _Tile) -> Array:
        x, y = tile.points(points)

        def from_differences() -> Array:
            if squared:
                return differences.over_differences(x, y, _fold(in_cache), jnp.square, "sum")
            return differences.distances(x, y, p, _fold(in_cache))

        if not by_product:
            return from_differences()
        return product.distances(x, y, from_differences if mode == "accurate" else None, squared)

    return _for_pairs(of_tile, points, in_cache)


def cdist_jvp(points: Points, tangents: Points, norms: Array, *, in_cache: bool) -> Array:
    """The XLA implementation of `steps.cdist_jvp`."""
    norms = _as_matrix(norms, points)

    def of_tile(tile: _Tile) -> Array:
        sets = tile.points(points), tile.points(tangents)
        return derivatives.cdist_jvp(*sets, read_block(norms, *tile), _fold(in_cache))

    return _for_pairs(of_tile, points, in_cache)


def gradients(
    points: Points,
    norms: Array,
    g: Array,
    *,
    p: float,
    mode: str,
    in_cache: bool,
    by_product: bool = False,
) -> list[Array]:
    """The XLA implementation of `steps.cdist_vjp` and `steps.cdist_vjp_any_p`."""
    norms, g = _as_matrix(norms, points), _as_matrix(g, points)

    def visit(totals: Any, tile: _Tile) -> Any:
        x, y = tile.points(points)

        def load() -> tuple[Array, Array]:
            return jnp.where(tile.is_new(), read_block(g, *tile), 0), read_block(norms, *tile)

        def from_differences() -> tuple[Array, Array]:
            return derivatives.gradients(*load(), x, y, p, _fold(in_cache))

        if by_product:
            dx, dy = product.gradients(load, x, y, from_differences if mode == "accurate" else None)
        else:
            dx, dy = from_differences()
        sides = zip(totals, (dx, dy), (tile.rows, tile.columns), strict=False)
        return [_add_block(total, term, tile.batch, window) for total, term, window in sides]

    zeros = [
        running_sum(jnp.zeros(own.shape, own.dtype), others.shape[1] // CACHE_SIDE)
        for own, others in zip(points, points[::-1], strict=True)
    ]
    return [total[0] for total in _over_tiles(visit, zeros, points, in_cache)]


def _as_matrix(values: Array, points: Points) -> Array:
    return values if len(points) == 2 else symmetric(values, points[0].shape[1])


def _for_pairs(of_tile: Callable[["_Tile"], Array], points: Points, in_cache: bool) -> Array:
    def visit(values: Array, tile: _Tile) -> Array:
        return write_block(values, of_tile(tile), *tile)

    start = jnp.zeros((*points[0].shape[:2], points[-1].shape[1]), points[0].dtype)
    values = _over_tiles(visit, start, points, in_cache)
    return values if len(points) == 2 else upper_triangle(values)


def _add_block(running: tuple[Array, ...], term: Array, *windows: Window) -> tuple[Array, ...]:
    blocks = add_to([read_block(part, *windows) for part in running], term)
    return tuple(write_block(*pair, *windows) for pair in zip(running, blocks, strict=True))


def _fold(in_cache: bool) -> differences.Fold:
    return differences.fold_in_steps if in_cache else differences.fold_in_blocks


class _Tile(NamedTuple):
    batch: Window
    rows: Window
    columns: Window

    def points(self, points: Points) -> tuple[Array, Array]:
        x, y = points[0], points[-1]
        return read_block(x, self.batch, self.rows), read_block(y, self.batch, self.columns)

    def is_new(self) -> Array:
        """A mask of the pairs that no earlier, overlapping tile has covered."""
        batch, rows, columns = (window.is_new() for window in self)
        return batch[:, None, None] & rows[None, :, None] & columns[None, None, :]


def _over_tiles(
    visit: Callable[[_Carry, _Tile], _Carry], start: _Carry, points: Points, in_cache: bool
) -> _Carry:
    (batch, rows, _), columns = points[0].shape, points[-1].shape[1]
    side = CACHE_SIDE if in_cache else BLOCK_SIDE
    height, width = even_limit(rows, side), even_limit(columns, side)
    area = math.prod(min(n, side) if is_static(n) else side for n in (rows, columns))

    def over_columns(carry: _Carry, b: Window, i: Window) -> _Carry:
        return scan_windows(lambda c, j: visit(c, _Tile(b, i, j)), carry, columns, width, points)

    def over_rows(carry: _Carry, b: Window) -> _Carry:
        return scan_windows(lambda c, i: over_columns(c, b, i), carry, rows, height, points)

    return scan_windows(over_rows, start, batch, even_limit(batch, side**2 // area), points)
