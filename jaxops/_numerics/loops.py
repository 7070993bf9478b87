"""Loops over fixed-size windows of an axis, which keep the working set small."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.recomputing import recomputed
from jaxops._core.sharding import vary_like
from jaxops._core.sizes import Size, is_static

_Carry = TypeVar("_Carry")


class Window(NamedTuple):
    """A slice of `size` items. The last window overlaps the one before, so no array is padded."""

    start: Array | int
    size: Size
    repeated: Array | int  # How many leading items the previous window has covered already.

    def read(self, x: Array, axis: int = 0) -> Array:
        """The window's part of `x`."""
        return lax.dynamic_slice_in_dim(
            x, self.start, self.size, axis, allow_negative_indices=False
        )

    def write(self, x: Array, part: Array) -> Array:
        """`x` with the window's rows replaced."""
        return write_block(x, part, self)

    def is_new(self) -> Array:
        """A mask of the items that no earlier window has covered. Sums must count only these."""
        return lax.iota(jnp.int32, self.size) >= self.repeated


def read_block(x: Array, *windows: Window) -> Array:
    """The part of `x` that lies in a window of each of its leading axes."""
    sizes = (*(window.size for window in windows), *x.shape[len(windows) :])
    return lax.dynamic_slice(x, _starts(x, windows), sizes, allow_negative_indices=False)


def write_block(x: Array, block: Array, *windows: Window) -> Array:
    """`x` with `block` written where `read_block` would read."""
    return lax.dynamic_update_slice(x, block, _starts(x, windows), allow_negative_indices=False)


def _starts(x: Array, windows: tuple[Window, ...]) -> list[Array]:
    starts = [window.start for window in windows] + [0] * (x.ndim - len(windows))
    return [jnp.asarray(start, jnp.int32) for start in starts]


def nth_window(number: Array, total: Size, limit: int) -> Window:
    """The window with this `number`, among those of at most `limit` items that cover `total`."""
    size = jax.core.min_dim(total, limit)
    start = jnp.minimum(number * limit, jnp.asarray(total - size).astype(jnp.int32))
    return Window(start, size, number * limit - start)


def scan_windows(
    step: Callable[[_Carry, Window], _Carry], carry: _Carry, total: Size, limit: int, like: Any
) -> _Carry:
    """Fold `step` over `total` items in windows of at most `limit`.

    `like` holds the arrays that `step` reads: inside shard_map the carry must vary as they do.
    """
    carry = vary_like(carry, like)
    count = (total + limit - 1) // limit
    if is_static(total) and count <= 1:
        return step(carry, Window(0, total, 0))

    # Differentiating the loop would otherwise store every window's intermediates.
    @recomputed
    def body(carry: _Carry, number: Array) -> tuple[_Carry, None]:
        return step(carry, nth_window(number, total, limit)), None

    return lax.scan(body, carry, lax.iota(jnp.int32, count))[0]


def even_limit(total: Size, limit: int) -> int:
    """The smallest window size that needs no more windows than `limit` does."""
    if not is_static(total) or total <= limit:
        return limit
    return -(-total // -(-total // limit))


def map_windows(function: Callable[..., Any], arrays: tuple[Array, ...], limit: int) -> Any:
    """`function(*arrays)` for a function of independent rows, at most `limit` rows at a time."""
    total = arrays[0].shape[0]
    if is_static(total) and total <= limit:
        return function(*arrays)
    limit = even_limit(total, limit)
    size = jax.core.min_dim(total, limit)
    function = jax.jit(function)  # Traced once, for its shapes and for the loop.
    parts = jax.eval_shape(lambda *a: function(*map(Window(0, size, 0).read, a)), *arrays)
    outputs = jax.tree.map(lambda part: jnp.zeros((total, *part.shape[1:]), part.dtype), parts)

    def step(outputs: Any, window: Window) -> Any:
        return jax.tree.map(window.write, outputs, function(*map(window.read, arrays)))

    return scan_windows(step, outputs, total, limit, arrays)
