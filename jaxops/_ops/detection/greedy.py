"""The step behind `nms`: greedy suppression, a tile of boxes at a time.

A tile is first compared with the boxes that were kept so far, and then with itself. So the work is
the number of boxes visited times the number kept, and no array outgrows a few tiles squared.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import tiles_and_blocks
from jaxops._core.internals.primitives import Target
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size
from jaxops._core.staging import jit_with_options
from jaxops._core.steps import loop_over_batch, step
from jaxops._numerics.loops import nth_window
from jaxops._numerics.ranges import exponent_of, times_power_of_two
from jaxops._numerics.workarounds import block_fma, exact_divide

# Boxes per step of a loop. On a CPU their pairs stay in cache; an accelerator needs many.
TILE, BLOCK = 256, 2048
# An accelerator waits for the host after each step. So a step there takes this many blocks of kept
# boxes, or this many rounds within a block.
_RIVAL_BLOCKS, _ROUNDS = 4, 8


class _Boxes(NamedTuple):
    """`sides` has the rows x1, y1, x2 and y2, and then a unit for widths and one for heights."""

    sides: Array
    labels: Array | None

    def take(self, index: Array) -> "_Boxes":
        """The boxes at `index`. For -1 that is a box without area, which overlaps nothing."""
        options: dict[str, Any] = {"mode": "fill", "fill_value": 0, "wrap_negative_indices": False}
        return jax.tree.map(lambda x: x.at[..., index].get(**options), self)


def _with_units(boxes: Array) -> Array:
    """The `sides` of boxes. Units are powers of two that keep areas in range and round nothing."""
    sides = block_fma(boxes.T / 2)  # Halved, so that no width overflows.
    limit = -jnp.finfo(boxes.dtype).minexp
    exponents = jnp.minimum(exponent_of(sides[2:] - sides[:2]), limit)
    return jnp.concatenate([sides, times_power_of_two(jnp.ones_like(sides[2:]), -exponents)])


def _suppresses(kept: _Boxes, others: _Boxes, threshold: float) -> Array:
    """For each pair, with a row for each of `kept`, whether they overlap too much."""
    a, b = jnp.unstack(kept.sides[:, :, None]), jnp.unstack(others.sides[:, None])

    def area(width: Array, height: Array) -> Array:
        return block_fma((width * a[4]) * (height * a[5]))

    width, height = (jnp.minimum(a[i + 2], b[i + 2]) - jnp.maximum(a[i], b[i]) for i in (0, 1))
    shared = area(width, height)
    union = area(a[2] - a[0], a[3] - a[1]) + area(b[2] - b[0], b[3] - b[1]) - shared
    # A true division, so that an overlap which equals the threshold does not exceed it.
    flags = (width > 0) & (height > 0) & (exact_divide(shared, union) > threshold)
    if kept.labels is None or others.labels is None:
        return flags
    return flags & (kept.labels[:, None] == others.labels[None])


def _among_themselves(tile: _Boxes, is_left: Array, threshold: float, rounds: int) -> Array:
    """Which boxes of a tile greedy suppression keeps, of those that are left.

    That is the one fixed point of "keep what no earlier kept box suppresses". Each round settles at
    least one more box, and in practice a few rounds settle all. A step of the loop runs `rounds`.
    """
    place = lax.iota(jnp.int32, is_left.shape[0])
    pairs = _suppresses(tile, tile, threshold) & (place[:, None] < place[None])
    pairs = pairs.astype(jnp.float32)

    def again(state: tuple[Array, Array]) -> tuple[Array, Array]:
        is_kept = is_left & (jnp.dot(state[0].astype(jnp.float32), pairs, precision="highest") == 0)
        return is_kept, (is_kept != state[0]).any()

    def several(state: tuple[Array, Array]) -> tuple[Array, Array]:
        return (
            again(state) if rounds == 1 else lax.fori_loop(0, rounds, lambda _, s: again(s), state)
        )

    return lax.while_loop(lambda state: state[1], several, (is_left, is_left.any()))[0]


@jit_with_options
def _search(
    boxes: Array,
    labels: Array | None,
    order: Array,
    is_wanted: Array,
    *,
    threshold: float,
    most: Size,
    side: int,
    reach: int,
    rounds: int,
) -> Array:
    """A step compares `side` boxes with `reach` kept ones, or runs `rounds` among themselves."""
    total = boxes.shape[0]
    table, is_wanted = _Boxes(_with_units(boxes), labels), is_wanted[order]
    end = jnp.where(is_wanted, lax.iota(jnp.int32, total) + 1, 0).max()
    room = jnp.asarray(most).astype(jnp.int32)

    def visit(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        number, count, kept = state
        window = nth_window(number, total, side)
        index = window.read(order)
        tile = table.take(index)

        def thin(earlier: Array, is_left: Array) -> Array:
            rivals = table.take(nth_window(earlier, most, reach).read(kept))
            return is_left & ~_suppresses(rivals, tile, threshold).any(0)

        is_left = window.read(is_wanted) & window.is_new()
        is_left = lax.fori_loop(jnp.int32(0), (count + reach - 1) // reach, thin, is_left)
        is_kept = _among_themselves(tile, is_left, threshold, rounds)
        counts = count + is_kept.cumsum(dtype=jnp.int32)
        kept = kept.at[jnp.where(is_kept, counts - 1, room)].set(index, mode="drop")
        return number + 1, counts[-1], kept

    start = vary_like((jnp.int32(0), jnp.int32(0), jnp.full(most, -1, jnp.int32)), boxes)
    return lax.while_loop(lambda s: (s[0] * side < end) & (s[1] < room), visit, start)[2]


def _by_tiles(*arrays: Any, in_cache: bool, **options: Any) -> Array:
    if in_cache:
        return _search(*arrays, side=TILE, reach=TILE, rounds=1, **options)
    return _search(*arrays, side=BLOCK, reach=_RIVAL_BLOCKS * BLOCK, rounds=_ROUNDS, **options)


def _takes_turns(target: Target, *_: Any, **__: Any) -> bool:
    """On a CPU each item of a vmap stops when it is done. Elsewhere they run side by side."""
    return target.platform == "cpu" and not target.is_partitioned


@step(tiles_and_blocks(_by_tiles), batch=loop_over_batch, should_merge=_takes_turns)
def survivors(
    boxes: Array,
    labels: Array | None,
    order: Array,
    is_wanted: Array,
    *,
    threshold: float,
    most: Size,
) -> Any:
    """The indices of the first `most` boxes that are kept, padded with -1.

    The boxes are visited in `order`, and those that are not wanted are skipped.
    """
    return jax.ShapeDtypeStruct((most,), jnp.int32)
