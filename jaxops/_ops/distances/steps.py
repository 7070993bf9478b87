"""The distances between pairs of points, and their derivatives, as steps.

`points` is (x, y), each (batch, count, features), of one real dtype that is at least 32 bits wide.
With x alone, the pairs are its i < j, in one axis. For p=2, `mode` is "accurate", "product" or
"differences".

Euclidean derivatives close. With n the norms, and d and e the differences of two sets of points,
`cdist_vjp` and `cdist_jvp` are the partial derivatives of the sum over pairs of g (d . e) / n.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import Size, surely_less
from jaxops._core.steps import Step, fold_batch, is_unsharded, merge_batch_axes, step, unfold_batch
from jaxops._ops.distances import native, xla
from jaxops._ops.distances.pairs import Points, pair_type


def _copies_little(target: Target, mapped: Any, points: Points, *_: Any, **__: Any) -> bool:
    """Not if the batch may be sharded, nor if copies of shared points would outweigh the pairs."""
    sides = zip(mapped[0], points[::-1], strict=True)
    fits = all(is_mapped or surely_less(x.shape[-1], x.shape[-2]) for is_mapped, x in sides)
    return fits and not target.is_partitioned


def _types(points: Points) -> tuple[Any, ...]:
    return tuple(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in points)


def _by_norms(g: Array, stretch: Array, norms: Array) -> Array:
    return -g * (stretch / jnp.where(norms == 0, 1, norms))


def _cdist_jvp_backward(
    g: Array, stretch: Array, points: Points, shifts: Points, norms: Array, *, live: Any
) -> Any:
    by_points, by_shifts = (
        cdist_vjp(a, norms, g, p=2, mode="differences") for a in (shifts, points)
    )
    return by_points, by_shifts, _by_norms(g, stretch, norms)


@step(
    [native.CDIST_JVP, *xla.implementations(xla.cdist_jvp, by_product=False)],
    backward=_cdist_jvp_backward,
    batch=merge_batch_axes,
    merges=_copies_little,
)
def cdist_jvp(points: Points, shifts: Points, norms: Array) -> Any:
    """How fast Euclidean `norms` grow as the points move along `shifts`; 0 at zero distance."""
    return pair_type(points)


def _cdist_vjp_backward(
    shifts: Points, _: Any, points: Points, norms: Array, g: Array, *, live: Any, **__: Any
) -> Any:
    stretch = cdist_jvp(points, tuple(shifts), norms)
    by_points = cdist_vjp(tuple(shifts), norms, g, p=2, mode="differences")
    return by_points, _by_norms(g, stretch, norms), stretch


_GRADIENTS = [native.GRADIENTS, *xla.implementations(xla.gradients)]


@step(_GRADIENTS, backward=_cdist_vjp_backward, batch=merge_batch_axes, merges=_copies_little)
def cdist_vjp(points: Points, norms: Array, g: Array, *, p: float, mode: str) -> Any:
    """The gradients of Euclidean `norms` for the cotangent `g`; 0 at zero distance."""
    return _types(points)


@step(_GRADIENTS, backward=None, batch=merge_batch_axes, merges=_copies_little)
def cdist_vjp_any_p(points: Points, norms: Array, g: Array, *, p: float, mode: str) -> Any:
    """The same for any other order."""
    return _types(points)


def _backward(
    g: Array, norms: Array, points: Points, *, live: Any, p: float, mode: str, squared: bool
) -> Any:
    if p == 0:
        return (None,)
    if squared:  # Any positive constants cancel here. True norms tell which pairs are near.
        norms = jnp.clip(jnp.sqrt(lax.stop_gradient(norms)), 2.0**-40, 2.0**60)
        g = g * (2 * norms)
    return ((cdist_vjp if p == 2 else cdist_vjp_any_p)(points, norms, g, p=p, mode=mode),)


def _batch(step: Step, size: Size, mapped: Any, points: Points, **options: Any) -> Array:
    """Shared points are not copied: the others' items become one longer list of points."""
    if all(mapped[0]):
        return merge_batch_axes(step, size, mapped, points, **options)
    pairs = zip(points, mapped[0], strict=True)
    points = tuple(fold_batch(x, True, size, 1) if is_mapped else x for x, is_mapped in pairs)
    return unfold_batch(step(points, **options), size, 1 if mapped[0][0] else 2)


@step(
    [native.DISTANCES, *xla.implementations(xla.distances)],
    backward=_backward,
    batch=_batch,
    shares=lambda *_, **__: True,
    merges=is_unsharded,
)
def distances(points: Points, *, p: float, mode: str, squared: bool) -> Any:
    """The p-norm of each pair's difference, or for p=2 its square."""
    return pair_type(points)
