"""64-bit values from the host, which JAX narrows to 32 bits while x64 is off."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    are_readable,
    as_numbers,
    as_points,
    is_traced,
    keeping_concrete,
)
from jaxops._core.errors import error

_Function = TypeVar("_Function", bound=Callable[..., Any])
# A centre is chosen from about so many points.
_SAMPLE = 256


def _is_narrowed(value: Any, kinds: str) -> bool:
    if not isinstance(value, (np.ndarray, list, tuple)) or jax.enable_x64.value or is_traced(value):
        return False
    if isinstance(value, np.ndarray):
        return value.dtype.kind in kinds and value.dtype.itemsize == 8
    return any(
        isinstance(x, float if kinds == "f" else int) or _is_narrowed(x, kinds) for x in value
    )


def refusing_overflow(function: _Function) -> _Function:
    """For integer arithmetic: raise if a result has wrapped only because its input was narrowed."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        result, given = function(*args, **kwargs), [*args, *kwargs.values()]
        if (
            result.dtype not in (np.int32, np.uint32)
            or not any(_is_narrowed(value, "iu") for value in given)
            or not are_readable(*given)
        ):
            return result
        with keeping_concrete(), jax.enable_x64(True):
            wide = np.asarray(function(*args, **kwargs))
        if (lost := wide[wide != wide.astype(result.dtype)]).size:
            raise error(
                ValueError,
                f"the result holds {lost[0]}, which does not fit {result.dtype}. With x64 off, "
                "64-bit integers are narrowed to that: turn jax_enable_x64 on, or cast to a float.",
            )
        return result

    return cast(_Function, checked)


def as_centred_points(**sets: ArrayLike) -> list[Array]:
    """`as_points` for ops that read only differences, with all sets moved by one vector.

    Far from the origin, narrowing float64 coordinates would round near points onto each other.
    """
    arrays = [as_points(value, name) for name, value in sets.items()]
    wide = {
        name: as_numbers(value, name)
        for name, value in sets.items()
        if _is_narrowed(value, "f") and np.size(value)
    }
    if not wide or len({x.shape[-1] for x in arrays}) > 1 or any(0 in x.shape for x in arrays):
        return arrays
    has_one_batch = len({x.shape[:-2] for x in arrays}) == 1
    samples = [x if has_one_batch else x.reshape(-1, x.shape[-1]) for x in wide.values()]
    centre = _centre(
        np.concatenate([x[..., :: -(-x.shape[-2] // _SAMPLE), :] for x in samples], -2)
    )
    if not centre.any():
        return arrays
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return [
            as_points(wide[name] - centre, name) if name in wide else x - centre
            for name, x in zip(sets, arrays, strict=True)
        ]


def _centre(points: np.ndarray) -> np.ndarray:
    """Each feature's median in float32 if moving there saves digits, and else 0."""

    def rounding(x: np.ndarray) -> np.ndarray:
        return np.nansum(abs(x - x.astype(np.float32)), -2, keepdims=True)

    with np.errstate(all="ignore"):
        medians = np.sort(np.nan_to_num(points), -2)[..., points.shape[-2] // 2, None, :]
        medians = np.nan_to_num(medians.astype(np.float32))
        return np.where(16 * rounding(points - medians) < rounding(points), medians, 0)
