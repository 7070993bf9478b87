"""The distances between pairs of points, and their derivatives, as steps.

`points` is (x, y), each (batch, count, features), of one real dtype that is at least 32 bits wide.
With x alone, the pairs are its rows i < j, flattened into one axis. For p=2, `mode` is "accurate",
"product" or "differences".

For p=2 the steps are closed under differentiation. Let n be a pair's distance, g its cotangent, d
the difference of its points and e that of their tangents. Then `cdist_vjp` and `cdist_jvp` are both
partial derivatives of the sum over pairs of g (d . e) / n.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import Size, surely_less
from jaxops._core.steps import Step, fold_batch, is_unsharded, merge_batch_axes, step, unfold_batch
from jaxops._numerics.workarounds import stable_divide
from jaxops._ops.distances import native, xla
from jaxops._ops.distances.pairs import Points, pair_type


def _can_merge_batches(target: Target, mapped: Any, points: Points, *_: Any, **__: Any) -> bool:
    """Whether a vmap's axis may be merged into the batch axis, which copies unmapped points.

    It may not if the batch may be sharded, or if the copies would be larger than the distances.
    """
    sides = zip(mapped[0], points[::-1], strict=True)
    fits = all(is_mapped or surely_less(x.shape[-1], x.shape[-2]) for is_mapped, x in sides)
    return fits and not target.is_partitioned


def _types(points: Points) -> tuple[Any, ...]:
    return tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in points)


def _norms_gradient(g: Array, norm_tangents: Array, norms: Array) -> Array:
    return -g * stable_divide(norm_tangents, jnp.where(norms == 0, 1, norms))


def _cdist_jvp_backward(
    g: Array, norm_tangents: Array, points: Points, tangents: Points, norms: Array, *, live: Any
) -> Any:
    d_points, d_tangents = (
        cdist_vjp(a, norms, g, p=2, mode="differences") for a in (tangents, points)
    )
    return d_points, d_tangents, _norms_gradient(g, norm_tangents, norms)


@step(
    [native.CDIST_JVP, *xla.implementations(xla.cdist_jvp, by_product=False)],
    backward=_cdist_jvp_backward,
    batch=merge_batch_axes,
    should_merge=_can_merge_batches,
)
def cdist_jvp(points: Points, tangents: Points, norms: Array) -> Any:
    """The derivative of the Euclidean `norms` along the points' `tangents`; 0 at zero distance."""
    return pair_type(points)


def _cdist_vjp_backward(
    tangents: Points, _: Any, points: Points, norms: Array, g: Array, *, live: Any, **__: Any
) -> Any:
    norm_tangents = cdist_jvp(points, tuple(tangents), norms)
    d_points = cdist_vjp(tuple(tangents), norms, g, p=2, mode="differences")
    return d_points, _norms_gradient(g, norm_tangents, norms), norm_tangents


_GRADIENTS = [native.GRADIENTS, *xla.implementations(xla.gradients)]


@step(
    _GRADIENTS,
    backward=_cdist_vjp_backward,
    batch=merge_batch_axes,
    should_merge=_can_merge_batches,
)
def cdist_vjp(points: Points, norms: Array, g: Array, *, p: float, mode: str) -> Any:
    """The gradients of Euclidean `norms` for the cotangent `g`; 0 at zero distance."""
    return _types(points)


@step(_GRADIENTS, backward=None, batch=merge_batch_axes, should_merge=_can_merge_batches)
def cdist_vjp_any_p(points: Points, norms: Array, g: Array, *, p: float, mode: str) -> Any:
    """`cdist_vjp` for p other than 2."""
    return _types(points)


def _all_gradients(points: Points, norms: Array, g: Array, *, p: float, mode: str) -> Any:
    return (cdist_vjp if p == 2 else cdist_vjp_any_p)(points, norms, g, p=p, mode=mode)


def _one_gradient(points: Points, norms: Array, g: Array, *, side: int, **options: Any) -> Array:
    return _all_gradients(points, norms, g, **options)[side]


def _shares_other_side(mapped: Any, *_: Any, side: int, **__: Any) -> bool:
    return not mapped[0][1 - side]


def _batch_one_side(
    step: Step, size: Size, mapped: Any, points: Points, *pairs: Array, side: int, **options: Any
) -> Array:
    """The items' own points are joined into one list, and the other side is not copied."""
    own = fold_batch(points[side], mapped[0][side], size, 1)
    pairs = tuple(
        fold_batch(x, flag, size, 1 + side) for x, flag in zip(pairs, mapped[1:], strict=True)
    )
    points = (own, points[1]) if side == 0 else (points[0], own)
    return unfold_batch(step(points, *pairs, side=side, **options), size, 1)


@step(
    [Implementation("plain", _one_gradient)],
    batch=_batch_one_side,
    should_merge=lambda target, *args, **options: (
        is_unsharded(target) and _shares_other_side(*args, **options)
    ),
    merge_avoids_copies=_shares_other_side,
)
def cdist_vjp_one_side(
    points: Points, norms: Array, g: Array, *, side: int, p: float, mode: str
) -> Any:
    """The gradient of x (side 0) or y alone.

    Under vmap, `cdist_vjp` would give the other side a gradient for each item. That is dead code in
    a first derivative, but a second one would hold a cotangent for it.
    """
    return _types(points)[side]


def _backward(
    g: Array, norms: Array, points: Points, *, live: Any, p: float, mode: str, squared: bool
) -> Any:
    if p == 0:
        return (None,)
    if squared:  # Any positive norms would cancel here, but the true ones identify near pairs.
        norms = jnp.clip(jnp.sqrt(lax.stop_gradient(norms)), 2.0**-40, 2.0**60)
        g = g * (2 * norms)
    if not all(live[0]):
        side = live[0].index(True)
        gradient = cdist_vjp_one_side(points, norms, g, side=side, p=p, mode=mode)
        return ((gradient, None) if side == 0 else (None, gradient),)
    return (_all_gradients(points, norms, g, p=p, mode=mode),)


def _batch(step: Step, size: Size, mapped: Any, points: Points, **options: Any) -> Array:
    """Batch without copying unmapped points: the mapped ones are joined into one longer list."""
    if all(mapped[0]):
        return merge_batch_axes(step, size, mapped, points, **options)
    pairs = zip(points, mapped[0], strict=True)
    points = tuple(fold_batch(x, True, size, 1) if is_mapped else x for x, is_mapped in pairs)
    return unfold_batch(step(points, **options), size, 1 if mapped[0][0] else 2)


@step(
    [native.DISTANCES, *xla.implementations(xla.distances)],
    backward=_backward,
    batch=_batch,
    merge_avoids_copies=lambda *_, **__: True,
    should_merge=is_unsharded,
)
def distances(points: Points, *, p: float, mode: str, squared: bool) -> Any:
    """The p-norm of each pair's difference, or for p=2 its square."""
    return pair_type(points)
