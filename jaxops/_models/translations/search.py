"""Sorting, searching and counting."""

from typing import Any

import jaxops
from jaxops._core.axes import as_axis
from jaxops._core.dtypes import is_inexact
from jaxops._models.detached import Concrete, Detached
from jaxops._models.interpreter import Run
from jaxops._models.operands import Number, OneSize, Tensor
from jaxops._models.registry import translates


@translates("argmax")
def argmax(x: Tensor, axis: Number, *, keepdims: bool, flatten: bool, dtype: str) -> Any:
    """With `flatten`, the axis means nothing."""
    return jaxops.argmax(x, None if flatten else axis, keepdims, dtype)


@translates("argmin")
def argmin(x: Tensor, axis: Number, *, keepdims: bool, flatten: bool, dtype: str) -> Any:
    """With `flatten`, the axis means nothing."""
    return jaxops.argmin(x, None if flatten else axis, keepdims, dtype)


@translates("argsort", results=2)
def argsort(x: Tensor, *, axis: int, descending: bool, stable: bool = False, run: Run) -> Any:
    """The sorted values and their indices. Most programs read only one."""
    return tuple(
        function(x, axis, descending, stable) if run.is_read(result) else None
        for result, function in enumerate((jaxops.sort, jaxops.argsort))
    )


@translates("topk", results=2)
def topk(x: Tensor, k: OneSize, *, axis: int, largest: bool, sorted: bool) -> Any:
    """Values and indices."""
    return tuple(jaxops.topk(x, k, axis, largest, sorted))


@translates("kthvalue", results=2)
def kthvalue(x: Tensor, *, k: int, axis: int, keepdim: bool) -> Any:
    """Values and indices."""
    return tuple(jaxops.kthvalue(x, k, axis, keepdim))


@translates("mode", results=2)
def most_frequent(x: Tensor, *, axis: int, keepdim: bool) -> Any:
    """The most frequent values, and their indices."""
    return tuple(jaxops.mode(x, axis, keepdim))


def _with_indices(values: Any, indices: Any, run: Run) -> tuple[Any, Any]:
    if indices is None and run.is_read(1):
        raise ValueError('its indices are translated only for mode "min" along an axis.')
    return values, indices


@translates("median", results=2, accepts={"mode": ("avg", "min")})
def median(x: Tensor, *, axis: tuple[int, ...], keepdim: bool, mode: str, run: Run) -> Any:
    """Along one axis, or all."""
    if len(axis) > 1:
        raise ValueError(f"axis must name one axis or none, got {axis}.")
    found: Any = jaxops.median(x, axis[0] if axis else None, keepdim, mode)
    values, indices = found if axis and mode == "min" else (found, None)
    return _with_indices(values, indices, run)


@translates("nanmedian", results=2, accepts={"mode": ("avg", "min")})
def nanmedian(x: Tensor, *, axis: tuple[int, ...], keepdim: bool, mode: str, run: Run) -> Any:
    """A sort puts NaN last, so the median is in the middle of what comes before."""
    axes = sorted(as_axis(a, x.ndim) for a in axis) if axis and x.ndim else range(x.ndim)
    others = [a for a in range(x.ndim) if a not in axes]
    rows = jaxops.flatten(jaxops.transpose(x, [*others, *axes]), len(others))
    order = jaxops.argsort(rows)
    count = jaxops.count_nonzero(jaxops.logical_not(jaxops.isnan(rows)), -1, keepdim=True)
    low, high = (
        jaxops.take_along_axis(order, place, -1)
        for place in (jaxops.maximum(count - 1, 0) // 2, count // 2)
    )
    values = jaxops.take_along_axis(rows, low, -1)
    if mode == "avg":
        middle = jaxops.concat([values, jaxops.take_along_axis(rows, high, -1)], -1)
        values = jaxops.cast(jaxops.mean(middle, -1), x.dtype)
    shape = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdim or a in others]
    indices = jaxops.where(count > 0, low, -1).reshape(shape) if mode == "min" else None
    return _with_indices(values.reshape(shape), indices, run)


@translates("searchsorted")
def searchsorted(sequence: Tensor, values: Tensor, *, out_int32: bool, right: bool) -> Any:
    """Also what `bucketize` is saved as."""
    return jaxops.searchsorted(sequence, values, out_int32, right)


@translates("unique", results=4, accepts={"is_sorted": (True,)})
def unique(
    x: Concrete,
    *,
    return_index: bool,
    return_inverse: bool,
    return_counts: bool,
    axis: tuple[int, ...],
    dtype: str,
) -> Any:
    """The op has a place for every result, asked for or not."""
    flags = return_index, return_inverse, return_counts
    return _in_their_places(jaxops.unique(x, *flags, axis[0] if axis else None, dtype), flags)


@translates("unique_consecutive", results=3)
def unique_consecutive(
    x: Concrete, *, return_inverse: bool, return_counts: bool, axis: tuple[int, ...], dtype: str
) -> Any:
    """The op has a place for every result, asked for or not."""
    flags = return_inverse, return_counts
    found = jaxops.unique_consecutive(x, *flags, axis[0] if axis else None, dtype)
    return _in_their_places(found, flags)


def _in_their_places(found: Any, flags: tuple[bool, ...]) -> tuple[Any, ...]:
    results = iter(found if any(flags) else [found])
    return tuple(next(results) if is_given else None for is_given in (True, *flags))


@translates("bincount")
def bincount(x: Concrete, weights: Detached, minlength: OneSize) -> Any:
    """The largest element decides the length."""
    return jaxops.bincount(x, weights, minlength)


@translates("histogram")
def histogram(
    x: Detached, weight: Detached, *, bins: int, min: float, max: float, density: bool = False
) -> Any:
    """Paddle truncates the bounds for integers."""
    low, high = (min, max) if is_inexact(x.dtype) else (int(min), int(max))
    return jaxops.histogram(x, bins, low, high, weight, density)
