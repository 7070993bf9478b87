"""Which pixels each bin of `roi_align` reads, and with which weights.

Bilinear weights are a product of one for y and one for x, so each axis has its own taps. They come
in pairs, of which a loop visits as many as the boxes need. With a fixed number of samples, a pair
is the two neighbours of one sample. With an adaptive number, samples lie at most a pixel apart and
share their neighbours. A pair is then two successive pixels, with the weights of all their samples.
That reads each pixel once, and no box costs more than its image, however large it is.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.sizes import Shape
from jaxops._numerics.sums import total
from jaxops._numerics.workarounds import block_fma, exact_divide

# Adaptive samples lie over half a pixel apart, so at most four are within a pixel of a point. One
# more on either side allows for rounding.
_NEARBY_SAMPLES = 6


class Regions(NamedTuple):
    """For each box its image, or -1; and in pixels its start and a bin's length, both as (y, x)."""

    owners: Array
    starts: Array
    lengths: Array


class Bins(NamedTuple):
    """Arrays with a row for each box, and a column for each bin along y and then each along x.

    Attributes:
        start: Where the box starts.
        length: The length of a bin.
        samples: How many samples a bin has along this axis.
        number: The bin's place in its box.
        limit: The size of the image.
    """

    start: Array
    length: Array
    samples: Array
    number: Array
    limit: Array

    @classmethod
    def of(cls, regions: Regions, sizes: Shape, bins: Shape, ratio: int) -> "Bins":
        """The bins of some boxes in images of `sizes`. A `ratio` of 0 is adaptive."""
        dtype = regions.starts.dtype
        start, length = per_bin(regions.starts, bins), per_bin(regions.lengths, bins)
        adaptive = jnp.where(length > 0, jnp.ceil(length), 0)
        samples = jnp.full_like(length, ratio) if ratio else adaptive
        number = jnp.concatenate([lax.iota(dtype, count) for count in bins])[None]
        return cls(start, length, samples, number, per_bin(jnp.array([sizes]).astype(dtype), bins))

    def locate(self, sample: Array) -> tuple[Array, Array]:
        """Where the samples with these numbers lie: in pixels, and in bins from the box's start."""
        start, length, samples, number, _ = (_like(part, sample) for part in self)
        along = number + exact_divide(sample + 0.5, samples)
        # A pixel and its weight must come from the very same bits.
        return start + block_fma(length * along), along

    def pixel_before(self, position: Array) -> Array:
        """The lower of the two pixels that a sample reads, as a float. NaN gives 0."""
        inside = jnp.minimum(position, _like(self.limit, position) - 1)
        return jnp.floor(jnp.where(position > 0, inside, 0))

    def extent(self) -> tuple[Array, Array]:
        """Each bin's first pixel, and the number of pairs of successive pixels that it reads."""
        ends = jnp.stack([jnp.zeros_like(self.samples), self.samples - 1])
        first, last = jnp.unstack(self.pixel_before(self.locate(ends)[0]))
        count = jnp.minimum(last + 2, self.limit) - first
        return first, jnp.where(self.samples > 0, (count.astype(jnp.int32) + 1) // 2, 1)

    def taps(self, pair: Array, first: Array | None) -> tuple[Array, Array]:
        """The pixels of each bin's pair number `pair`, and their weights.

        `first` is from `extent` if the samples are adaptive, and otherwise None.

        Returns:
            Pixels of shape (2, boxes, bins), with -1 for one that is not read. Then, in shape
            (3, 2, boxes, bins), their weights and the slopes of those by `start` and by `length`.
        """
        side, pair = lax.iota(self.start.dtype, 2)[:, None, None], pair.astype(self.start.dtype)
        if first is None:
            sample = pair[None, None]
            position, along = self.locate(sample)
            pixel = self.pixel_before(position[0]) + side
        else:
            pixel = (first + 2 * pair)[None] + side
            bins_before = (pixel - 1 - self.start[None]) / self.length[None] - self.number[None]
            earliest = jnp.floor(bins_before * self.samples[None] - 0.5)
            earliest = jnp.maximum(jnp.minimum(block_fma(earliest), self.samples[None] - 1), 0)
            sample = earliest[None] + lax.iota(pixel.dtype, _NEARBY_SAMPLES)[:, None, None, None]
            position, along = self.locate(sample)
        samples, limit = self.samples[None, None], self.limit[None, None]
        low = self.pixel_before(position)
        is_low, is_sloped = low == pixel[None], (position >= 0) & (position < limit - 1)
        is_read = (sample < samples) & (position >= -1) & (position <= limit)
        is_read &= (is_low | (low + 1 == pixel[None])) & (pixel[None] < limit)
        fraction = jnp.where(is_sloped, position - low, 0)
        slope = jnp.where(is_sloped, jnp.where(is_low, -1, jnp.ones_like(low)), 0)
        terms = jnp.stack([jnp.where(is_low, 1 - fraction, fraction), slope, slope * along])
        weights = total(jnp.where(is_read[None], terms, 0), (1,)) / jnp.maximum(samples, 1)
        return jnp.where(is_read.any(0), pixel, -1).astype(jnp.int32), weights


def per_bin(pairs: Array, bins: Shape) -> Array:
    """Repeat the two columns (y, x) for the bins along each axis."""
    is_along_y = lax.iota(jnp.int32, sum(bins))[None] < jnp.asarray(bins[0]).astype(jnp.int32)
    return jnp.where(is_along_y, pairs[:, :1], pairs[:, 1:])


def _like(x: Array, other: Array) -> Array:
    return lax.expand_dims(x, range(other.ndim - x.ndim))
