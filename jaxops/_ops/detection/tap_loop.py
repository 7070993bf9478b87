"""The XLA loop of `roi_align`: over a few boxes at a time, and for those over their taps."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Shape, is_static
from jaxops._numerics.loops import Window, scan_windows
from jaxops._ops.detection.bins import Bins, Regions, per_bin

_Carry = TypeVar("_Carry")


class Taps(NamedTuple):
    """Two by two pixels for each bin of some boxes.

    Attributes:
        rows: Their places among all pixels of all images, or -1; of shape (4, boxes * bins).
        y: Their weights and slopes along y, of shape (3, 2, 1, boxes, height, 1).
        x: The same along x, of shape (3, 1, 2, boxes, 1, width).
    """

    rows: Array
    y: Array
    x: Array

    def weights(self, factors: Array) -> Array:
        """Each pixel's weight, in the shape of `rows`."""
        factors = factors.transpose(1, 2, 0)[:, :, None, None, :, None, None]
        return _added(_added(factors * self.y[:, None]) * self.x).reshape(self.rows.shape)


def _added(terms: Array) -> Array:
    """The sum over a short first axis, in a form that XLA fuses."""
    return functools.reduce(operator.add, jnp.unstack(terms))


class Chunk(NamedTuple):
    """A window of the boxes: in their own order, or else in `order`."""

    window: Window
    order: Array | None

    def read(self, x: Array) -> Array:
        """The rows of `x` that belong to these boxes."""
        return self.window.read(x) if self.order is None else x[self.window.read(self.order)]

    def write(self, x: Array, rows: Array) -> Array:
        """`x` with those rows replaced."""
        if self.order is None:
            return self.window.write(x, rows)
        return x.at[self.window.read(self.order)].set(rows, unique_indices=True)


class TapLoop:
    """Visits at most `limit` boxes at a time. The other arguments are those of `pool_regions`."""

    def __init__(self, regions: Regions, sizes: Shape, bins: Shape, ratio: int, limit: int) -> None:
        self.regions, self.sizes, self.bins, self.ratio = regions, sizes, bins, ratio
        self.count, self.limit = regions.owners.shape[0], limit
        self.order: Array | None = None
        if not ratio:
            self.first, pairs = Bins.of(regions, sizes[1:], bins, ratio).extent()
            self.pairs = [part.max(1) for part in jnp.split(pairs, bins[:1], 1)]
            # The largest box of a chunk sets the cost of them all, so sort them by size.
            if not is_static(self.count) or self.count > limit:
                places = vary_like(lax.iota(jnp.int32, self.count), regions)
                self.order = lax.sort((*self.pairs, places), num_keys=2)[2]

    def over_boxes(self, visit: Callable[[_Carry, Chunk], _Carry], start: _Carry) -> _Carry:
        """Fold `visit` over the chunks. The last repeats some boxes of the one before."""

        def of_window(carry: _Carry, window: Window) -> _Carry:
            return visit(carry, Chunk(window, self.order))

        return scan_windows(of_window, start, self.count, self.limit, self.regions)

    def over_taps(
        self, visit: Callable[[_Carry, Taps], _Carry], start: _Carry, chunk: Chunk
    ) -> _Carry:
        """Fold `visit` over the taps of a chunk: each pair along y with each along x."""
        regions = jax.tree.map(chunk.read, self.regions)
        bins = Bins.of(regions, self.sizes[1:], self.bins, self.ratio)
        first = None if self.ratio else chunk.read(self.first)
        down, across = (self.ratio or chunk.read(self.pairs[axis]).max() for axis in (0, 1))
        owners = regions.owners[None, None, :, None, None]
        height, width = (size_like(size, owners) for size in self.sizes[1:])

        def of_pairs(number: Array, carry: _Carry) -> _Carry:
            divisor = jnp.asarray(across, jnp.int32)
            pair = jnp.stack([lax.div(number, divisor), lax.rem(number, divisor)])
            pixels, weights = bins.taps(per_bin(pair[None], self.bins), first)
            (i, j), (y, x) = (jnp.split(part, self.bins[:1], -1) for part in (pixels, weights))
            i, j = i[:, None, :, :, None], j[None, :, :, None]
            rows = (owners * height + i) * width + j
            rows = jnp.where((owners >= 0) & (i >= 0) & (j >= 0), rows, -1).reshape(4, -1)
            return visit(carry, Taps(rows, y[:, :, None, :, :, None], x[:, None, :, :, None]))

        steps = jnp.asarray(down * across, jnp.int32)
        return lax.fori_loop(jnp.int32(0), steps, of_pairs, vary_like(start, regions))

    def map(self, function: Callable[[Chunk], Array], like: Any) -> Array:
        """The array of the type `like` in which `function` gives each chunk's rows."""
        zeros = jnp.zeros(like.shape, like.dtype)
        return self.over_boxes(lambda result, chunk: chunk.write(result, function(chunk)), zeros)

    def accumulate(
        self, adder: Callable[[Chunk], Callable[[_Carry, Taps], _Carry]], start: _Carry
    ) -> _Carry:
        """Fold `adder(chunk)` over the taps of each chunk, so that each tap counts once."""

        def of_chunk(carry: _Carry, chunk: Chunk) -> _Carry:
            add = adder(chunk)
            is_new = jnp.repeat(chunk.window.is_new(), self.bins[0] * self.bins[1])[None]

            def of_taps(carry: _Carry, taps: Taps) -> _Carry:
                return add(carry, taps._replace(rows=jnp.where(is_new, taps.rows, -1)))

            return self.over_taps(of_taps, carry, chunk)

        return self.over_boxes(of_chunk, start)
