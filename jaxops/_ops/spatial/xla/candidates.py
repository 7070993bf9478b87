"""Walking through a cell list in blocks of equal size, however unevenly its spans are filled.

The sorted points form runs of `RUN`. An item of work is a target, one run that overlaps one of its
spans, and one periodic image. Items come by target.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.indices import size_like
from jaxops._ops.shape.runs import fill_block
from jaxops._ops.spatial.xla.grid import Spans
from jaxops._ops.spatial.xla.indexing import take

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
    """The `size` items from the cursor on, and the cursor for the next block.

    `images` holds how many periodic images each target tests. The last item is left empty, since it
    is the first of the next block.
    """
    # First count the items of the next `size` spans.
    slots = lax.iota(jnp.int32, size)
    numbers, is_first = cursor.span + slots, slots == 0
    targets = lax.div(numbers, size_like(spans.begins.shape[1], numbers))
    begins, ends = (x.ravel().at[numbers].get(mode="fill", fill_value=0) for x in spans)
    runs = jnp.where(begins < ends, ((ends - 1) >> RUN_BITS) - (begins >> RUN_BITS) + 1, 0)
    first_image, first_run = (jnp.where(is_first, x, 0) for x in cursor[1:])
    # A span's items can overflow an int32. Floats count them exactly as far as a block reaches.
    terms = take(images, targets) - first_image - 1, runs, runs - first_run
    later_images, width, rest = (x.astype(jnp.float32) for x in terms)
    counts = jnp.minimum(later_images * width + rest, size)
    # Then find the span that owns each slot, and the slot's place among that span's items.
    totals, owners = fill_block(counts)
    starts = jnp.where(is_first, -first_run, jnp.roll(totals, 1))
    by_span = jnp.stack([targets, begins, ends, jnp.maximum(runs, 1), starts, first_image], 1)
    targets, begins, ends, runs, starts, first_image = take(by_span, owners, 0).T
    exists = owners < size
    places = jnp.where(exists, slots - starts, 0)
    later_images = lax.div(places, runs)
    image, run = jnp.where(exists, first_image + later_images, 0), places - later_images * runs
    own = Spans(begins, jnp.where(exists & (slots < size - 1), ends, 0))
    after = Cursor(cursor.span + owners[-1], image[-1], run[-1])
    return Items(targets, (begins >> RUN_BITS) + run, image, own), after
