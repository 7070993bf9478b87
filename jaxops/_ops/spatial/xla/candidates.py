"""Walking through a cell list in blocks of equal size, however unevenly its spans are filled.

The sorted points form runs of `RUN`. An item of work is a target, one run that overlaps one of its
spans, and one periodic image. Items come by target.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._ops.spatial.xla.grid import Spans

RUN_BITS = 4
RUN = 2**RUN_BITS


class Cursor(NamedTuple):
    """An item, as its span among those of all targets, its image, and its run in that span."""

    span: Array
    image: Array
    run: Array


class Items(NamedTuple):
    """A block of items. Those past the last have an empty span."""

    targets: Array
    runs: Array
    images: Array
    spans: Spans


def next_items(spans: Spans, images: Array, cursor: Cursor, size: int) -> tuple[Items, Cursor]:
    """The items from the cursor on, and where to go on. Each target tests so many `images`."""
    slots = lax.iota(jnp.int32, size + 1)
    numbers = cursor.span + slots[:size]
    targets = lax.div(numbers, size_like(spans.begins.shape[1], numbers))
    begins, ends = (x.ravel().at[numbers].get(mode="fill", fill_value=0) for x in spans)
    runs = jnp.where(begins < ends, ((ends - 1) >> RUN_BITS) - (begins >> RUN_BITS) + 1, 0)
    first_image, first_run = (jnp.where(slots[:size] == 0, x, 0) for x in cursor[1:])
    # Counts can overflow an int32. Floats are exact as far as a block reaches.
    later_images = _take(images, targets) - first_image - 1
    later_images, width, rest = (
        x.astype(jnp.float32) for x in (later_images, runs, runs - first_run)
    )
    totals = jnp.minimum(later_images * width + rest, size + 1).cumsum()
    totals = jnp.minimum(totals, size + 1).astype(jnp.int32)
    owners = jnp.zeros_like(slots).at[totals].add(1, mode="drop").cumsum()
    exists, is_first = owners < size, owners == 0
    places = slots - jnp.where(is_first, -cursor.run, _take(totals, owners - 1))
    places, width = jnp.where(exists, places, 0), jnp.maximum(_take(runs, owners), 1)
    image = jnp.where(is_first, cursor.image, 0) + lax.div(places, width)
    run, begins = lax.rem(places, width), _take(begins, owners)
    own = Spans(begins[:size], jnp.where(exists, _take(ends, owners), 0)[:size])
    items = Items(
        _take(targets, owners)[:size], ((begins >> RUN_BITS) + run)[:size], image[:size], own
    )
    return items, Cursor(cursor.span + owners[size], image[size], run[size])


def _take(x: Array, index: Array) -> Array:
    return x.at[index].get(mode="clip", wrap_negative_indices=False)
