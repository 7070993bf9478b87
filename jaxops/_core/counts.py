"""The size of a result that depends on values.

For concrete input it is rounded up to a power of two, and the result is trimmed on the host. So a
data loader compiles a few programs, not one for each batch.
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
    """`size` if it is given, and else `count()`, which reads `sources`."""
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


def rounded_up(size: int) -> int:
    """The next power of two."""
    return 1 << max(size - 1, 0).bit_length()


def padded_on_host(values: Any, name: str, fill: int = -1) -> np.ndarray:
    """A concrete vector of integers, at the next length that is a power of two."""
    values = as_host_array(values, name)
    padded = np.full(rounded_up(len(values)), fill, signed_dtype(values.dtype))
    padded[: len(values)] = values
    return padded


def signed_dtype(dtype: Any) -> Any:
    """The dtype of results that are picked from such integers."""
    return np.dtype(np.int64 if dtype.itemsize == 8 else np.int32)


def room_for(count: Size, size: Any, *arrays: Any) -> Size:
    """The length to compute a result at, which `trimmed` can then cut to `count`."""
    return rounded_up(count) if size is None and are_readable(*arrays) else count


def trimmed(values: Array, length: Size, axis: int = 0) -> Array:
    """The start of an axis. On the host if it can be, since XLA would compile for each length."""
    if values.shape[axis] == length:
        return values
    start = (slice(None),) * axis + (slice(length),)
    if not are_readable(values):
        return values[start]
    stays = values.committed and values.is_fully_replicated
    return jax.device_put(np.asarray(values)[start], values.sharding if stays else None)
