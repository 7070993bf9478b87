"""Guards for 64-bit host values, which JAX narrows to 32 bits while x64 is off."""

import functools
import inspect
import itertools
import re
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
    is_readable,
    is_traced,
    keeping_concrete,
)
from jaxops._core.errors import error

_Function = TypeVar("_Function", bound=Callable[..., Any])
# Names of the parameters that hold axes, shapes or indices, rather than values to compute with.
_INDEX_PARAMETERS = re.compile(r"ax[ie]s\d?|dim|shape|.*index|indices|segment_ids")


def _is_narrowed(value: Any, kinds: str) -> bool:
    """Whether JAX would narrow this host value. `kinds` is "f" for floats or "iu" for integers."""
    if (
        not isinstance(value, (np.ndarray, np.generic, list, tuple))
        or jax.enable_x64.value
        or is_traced(value)
    ):
        return False
    if isinstance(value, (np.ndarray, np.generic)):
        return value.dtype.kind in kinds and value.dtype.itemsize == 8
    return any(
        isinstance(x, float if kinds == "f" else int) or _is_narrowed(x, kinds) for x in value
    )


def refusing_overflow(function: _Function) -> _Function:
    """Decorate an op to raise if an integer result wraps only because its input was narrowed.

    If all arguments are concrete, the op runs a second time with x64 on, to check the result.
    """
    names = list(inspect.signature(function).parameters)

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if result.dtype not in (np.int32, np.uint32):
            return result
        given = [*itertools.zip_longest(names[: len(args)], args, fillvalue=""), *kwargs.items()]
        numbers = [value for name, value in given if not _INDEX_PARAMETERS.fullmatch(name)]
        leaves = jax.tree.leaves((args, kwargs))
        if not (any(_is_narrowed(x, "iu") for x in numbers) and are_readable(*leaves)):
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
    """`as_points` for translation-invariant ops, with all sets shifted by one vector.

    Far from the origin, narrowing float64 coordinates would round nearby points onto each other.
    """
    arrays = [as_points(value, name) for name, value in sets.items()]
    if not any(_is_narrowed(value, "f") for value in sets.values()):
        return arrays
    if len({x.shape[-1] for x in arrays}) > 1 or any(0 in x.shape for x in arrays):
        return arrays
    known = {name: as_numbers(x, name).astype(float) for name, x in sets.items() if is_readable(x)}
    has_one_batch = len({x.shape[:-2] for x in arrays}) == 1
    rows = [x if has_one_batch else x.reshape(-1, x.shape[-1]) for x in known.values()]
    centre = _centre(np.concatenate(rows, -2), skips_zeros=len(known) == len(sets))
    if not centre.any():
        return arrays
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        return [
            as_points(known[name] - centre, name) if name in known else x - centre
            for name, x in zip(sets, arrays, strict=True)
        ]


def _centre(points: np.ndarray, skips_zeros: bool) -> np.ndarray:
    """The float32 offset to subtract from each feature.

    It is the feature's value nearest to 0, if all values have one sign and most lie close to that
    one. Otherwise it is 0. So no magnitude grows, and no point loses precision. With `skips_zeros`,
    zeros are ignored: they are often padding, and shifting them is exact.
    """
    is_counted = np.isfinite(points) & ((points != 0) | (not skips_zeros))
    sizes = np.where(is_counted, abs(points), np.inf)
    nearest = np.take_along_axis(points, sizes.argmin(-2, keepdims=True), -2)
    with np.errstate(all="ignore"):
        are_close = (abs(points - nearest) < abs(nearest) / 16).sum(-2, keepdims=True)
        has_one_sign = ~(is_counted & (np.sign(points) != np.sign(nearest))).any(-2, keepdims=True)
        centre = nearest.astype(np.float32)
    should_shift = (
        has_one_sign & np.isfinite(centre) & (2 * are_close > is_counted.sum(-2, keepdims=True))
    )
    return np.where(should_shift, centre, 0)
