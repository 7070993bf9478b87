"""Data-dependent result sizes, as in `nonzero` and `unique`.

For concrete input, the result is computed at a size that is rounded up to a power of two, and then
trimmed on the host. So a data loader compiles a few programs, not one for each batch.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array

from jaxops._core.arguments import are_readable, as_host_array, as_size, is_traced, keeping_concrete
from jaxops._core.errors import error
from jaxops._core.sizes import Size


def as_result_size(size: Any, count: Callable[[], Any], *sources: Any, name: str = "size") -> Size:
    """The user's `size` if given, or else `count()`, evaluated eagerly on the arrays `sources`."""
    if size is not None:
        return as_size(size, name, minimum=0)
    with keeping_concrete(*sources):
        counted = count()
    if is_traced(counted):
        raise error(
            TypeError,
            f"the result's size depends on values, and they are traced. Pass {name}=, the most "
            "that there can be.",
        )
    return int(counted)


def next_power_of_two(size: int) -> int:
    """The smallest power of two that is at least `size`."""
    return 1 << max(size - 1, 0).bit_length()


def padded_on_host(values: Any, name: str, fill: int = -1) -> np.ndarray:
    """A concrete vector of integers, padded with `fill` to a length that is a power of two."""
    values = as_host_array(values, name)
    padded = np.full(next_power_of_two(len(values)), fill, signed_dtype(values.dtype))
    padded[: len(values)] = values
    return padded


def signed_dtype(dtype: Any) -> Any:
    """int64 for a 64-bit integer dtype, and otherwise int32."""
    return np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)


def padded_size(count: Size, size: Any, *arrays: Any) -> Size:
    """The padded length at which to compute a result, which `trimmed` then cuts to `count`.

    It is `count` itself if the user gave a `size`, or if an array is not readable.
    """
    return next_power_of_two(count) if size is None and are_readable(*arrays) else count


def trimmed(values: Array, length: Size, axis: int = 0) -> Array:
    """The first `length` entries of an axis.

    A concrete array is sliced on the host, since XLA would compile a slice for each length.
    """
    if values.shape[axis] == length:
        return values
    start = (slice(None),) * axis + (slice(length),)
    if not are_readable(values):
        return values[start]
    keeps_sharding = values.committed and values.is_fully_replicated
    return jax.device_put(np.asarray(values)[start], values.sharding if keeps_sharding else None)
