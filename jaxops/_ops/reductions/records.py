"""Records of the reductions."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from jaxops._core.records import UNORDERED, B, Call, Record, Refusal, flags, floats


def _reduction(of_vector: Callable[..., Any]) -> Callable[..., Any]:
    """A reference that hands each result's unmasked elements to `of_vector`."""

    def reference(
        x: Any, axis: Any = None, keepdim: bool = False, where: Any = True, **options: Any
    ) -> Any:
        axes = (
            tuple(range(x.ndim))
            if axis in (None, []) or not x.ndim
            else tuple(np.ravel(axis) % x.ndim)
        )
        shape = [1 if i in axes else n for i, n in enumerate(x.shape)]
        mask = np.broadcast_to(where, x.shape)
        blocks = [
            tuple(slice(None) if i in axes else n for i, n in enumerate(position))
            for position in np.ndindex(*shape)
        ]
        result = np.reshape(
            [of_vector(np.ravel(x[b])[np.ravel(mask[b])], **options) for b in blocks], shape
        )
        return result if keepdim else result.squeeze(axes)

    return reference


def _var(values: Any, unbiased: bool | None = None, correction: float = 1) -> Any:
    deviations = values * 1.0 - np.mean(values)
    dof = values.size - (correction if unbiased is None else unbiased)
    return np.sum(np.abs(deviations) ** 2) / np.float64(max(dof, 0))


def _reducing(
    name: str,
    of_vector: Any,
    *samples: Call,
    refuses: Mapping[str, str] | None = None,
    refusals: tuple[Refusal, ...] = (),
) -> Record:
    masked_nan = np.array([[1.5, np.nan, -2], [np.inf, 0.5, 1]])
    return Record(
        name,
        _reduction(of_vector),
        Call(floats(B, 3), axis=0),
        [
            Call(floats(), axis=-1),
            Call(floats(2, 3, 4), axis=[0, -1], keepdim=True, where=flags(3, 4)),
            Call(masked_nan, axis=[], where=np.isfinite(masked_nan)),
            *samples,
        ],
        [
            Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range"),
            Refusal(Call(floats(2, 2), [0, -2]), ValueError, "twice"),
            Refusal(Call(floats(2), where=floats(2)), TypeError, "where must have dtype bool"),
            Refusal(Call(floats(2), where=flags(3, 2)), ValueError, "cannot expand where"),
            *refusals,
        ],
        refuses or {},
    )


_TIE = Call(np.array([3.0, 3, 1, 1]))
_ALL_MASKED = Call(floats(2, 3), axis=1, where=np.array([[True], [False]]))
_EMPTY_AXIS = (Refusal(Call(floats(2, 0)), ValueError, "empty along axis 1"),)
_MAX, _MIN = (
    _reducing(name, getattr(np, name), _TIE, refuses=UNORDERED, refusals=_EMPTY_AXIS)
    for name in ("max", "min")
)

RECORDS = [
    _reducing(
        "sum",
        np.sum,
        _ALL_MASKED,
        refusals=(Refusal(Call(floats(2), dtype="real"), TypeError, "dtype must be"),),
    ),
    dataclasses.replace(
        _reducing("prod", np.prod, _ALL_MASKED, Call(np.array([2.0, 0, 3]))),
        large=[Call(floats(20, 3000), axis=0)],
    ),
    _reducing(
        "mean",
        np.mean,
        _ALL_MASKED,
        refusals=(Refusal(Call(floats(2), dtype="int32"), TypeError, "float or complex"),),
    ),
    dataclasses.replace(
        _reducing("nanmean", np.nanmean, _ALL_MASKED, Call(np.array([1, np.nan, 4]))),
        exceptions={"transpose": "its count depends on the values; use `mean` with a mask"},
    ),
    dataclasses.replace(
        _reducing("nansum", np.nansum, Call(np.array([[1, np.nan], [np.nan, np.nan]]), axis=1)),
        exceptions={"transpose": "what it skips depends on the values; use `sum` with a mask"},
    ),
    _reducing("count_nonzero", np.count_nonzero, Call(np.array([0, -0.0, np.nan, -np.inf, 2]))),
    _MAX,
    _MIN,
    _MAX.alias("amax"),
    _MIN.alias("amin"),
    _reducing(
        "logsumexp", lambda v: np.log(np.sum(np.exp(v * 1.0))), _ALL_MASKED, refuses=UNORDERED
    ),
    _reducing(
        "var",
        _var,
        _ALL_MASKED,
        Call(floats(4), correction=1.5),
        Call(floats(4), unbiased=False),
        refusals=(Refusal(Call(floats(2), unbiased=True, correction=0), ValueError, "either"),),
    ),
    _reducing(
        "std",
        lambda v, **k: np.sqrt(_var(v, **k)),
        _ALL_MASKED,
        Call(np.full(3, 0.1), unbiased=False),
    ),
    *(_reducing(name, getattr(np, name), Call(flags(4, 2), axis=1)) for name in ("all", "any")),
]
