"""The distance steps as calls of the kernels in `_native/src/distances`."""

from typing import Any

import jax
from jax import Array

from jaxops._native.calls import call, is_native_float, native
from jaxops._ops.distances.pairs import Points, pair_type

# With few features and many columns, reading the per-pair arrays is most of the work, so both
# gradients are computed in one pass.
_FEW_FEATURES, _MANY_COLUMNS = 8, 1024


def _call(kernel: str, result: Any, points: Points, *rest: Array, **options: Any) -> Any:
    pairs = "all" if len(points) == 2 else "upper"
    return call(kernel, result, points[0], points[-1], *rest, pairs=pairs, **options)


def _distances(points: Points, *, p: float, mode: str, squared: bool) -> Array:
    return _call("distances", pair_type(points), points, p=int(p), squared=squared)


def _cdist_jvp(points: Points, tangents: Points, norms: Array) -> Array:
    return _call("cdist_jvp", pair_type(points), points, tangents[0], tangents[-1], norms)


def _gradients(points: Points, norms: Array, g: Array, *, p: float, mode: str) -> list[Array]:
    """Usually one kernel call per gradient, so that XLA can drop a gradient that is not used."""
    types = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in points]
    _, columns, features = points[-1].shape
    if len(points) == 2 and features <= _FEW_FEATURES and columns >= _MANY_COLUMNS:
        return _call("cdist_vjp", types, points, norms, g, p=int(p), by="both")
    return [
        _call("cdist_vjp", result, points, norms, g, p=int(p), by=by)
        for by, result in zip("xy", types, strict=False)
    ]


def _can_run(points: Points, *_: Any, p: float = 2, **__: Any) -> bool:
    return p in (1, 2) and is_native_float(points[0].dtype)


DISTANCES = native(_distances, _can_run)
CDIST_JVP = native(_cdist_jvp, _can_run)
GRADIENTS = native(_gradients, _can_run)
