"""The step behind `grid_sample`: one trilinear form, of which it gives any partial derivative.

The form is the sum of `planes[n, c, places[n, k, q]] * weights[n, k, q] * samples[n, c, q]`, over
images n, channels c, corners k and points q. A place out of range holds 0.
"""

import functools
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, fold_batch, is_unsharded, merge_batch_axes, step, unfold_batch
from jaxops._native.calls import call, is_native_float, native
from jaxops._steps.along_axis import gather, scatter

_PARTS = ("planes", "weights", "samples")


def _missing(places: Array, planes: Any, weights: Any, samples: Any, *, pixels: Size) -> Any:
    given = samples if planes is None else planes
    if weights is None:
        return jax.ShapeDtypeStruct(places.shape, given.dtype)
    length = pixels if planes is None else places.shape[2]
    return jax.ShapeDtypeStruct((*given.shape[:2], length), given.dtype)


def _by_rows(places: Array, planes: Any, weights: Any, samples: Any, *, pixels: Size) -> Array:
    """With the channels last, each point reads or adds to whole rows."""
    corners = jnp.unstack(places[..., None], axis=1)
    if weights is None:
        return jnp.stack([(samples.mT * gather(planes.mT, at, 1)).sum(2) for at in corners], 1)
    pairs = zip(corners, jnp.unstack(weights[..., None], axis=1), strict=True)
    if samples is None:
        return functools.reduce(operator.add, (gather(planes.mT, at, 1) * w for at, w in pairs)).mT
    rows = jnp.zeros_like(samples, shape=(samples.shape[0], pixels, samples.shape[1]))
    for at, weight in pairs:
        rows = scatter(rows, at, samples.mT * weight, 1, "add")
    return rows.mT


def _by_kernel(places: Array, *parts: Any, pixels: Size) -> Array:
    wanted = _PARTS[[part is None for part in parts].index(True)]
    return call("blend", _missing(places, *parts, pixels=pixels), places, *parts, wanted=wanted)


def _can_run(places: Array, *parts: Any, pixels: Size) -> bool:
    return is_native_float(_missing(places, *parts, pixels=pixels).dtype)


def _shares_planes(mapped: Any, *_: Any, **__: Any) -> bool:
    return mapped[1] is False


def _batch(step: Step, size: Size, mapped: Any, *args: Any, pixels: Size) -> Array:
    """Shared planes are not copied: the items' points become one longer list."""
    if not _shares_planes(mapped):
        return merge_batch_axes(step, size, mapped, *args, pixels=pixels)
    places, weights, samples = jax.tree.map(
        functools.partial(fold_batch, size=size, axis=2),
        (args[0], *args[2:]),
        (mapped[0], *mapped[2:]),
    )
    return unfold_batch(step(places, args[1], weights, samples, pixels=pixels), size, 2)


def _backward(g: Array, _: Any, places: Array, *parts: Any, live: Any, pixels: Size) -> Any:
    whole = [g if part is None else part for part in parts]
    return None, *(
        blend(places, *whole[:i], None, *whole[i + 1 :], pixels=pixels) if is_live else None
        for i, is_live in enumerate(live[1:])
    )


@step(
    [native(_by_kernel, _can_run), Implementation("rows", _by_rows)],
    backward=_backward,
    batch=_batch,
    shares=_shares_planes,
    merges=is_unsharded,
    is_linear=lambda *live, **_: sum(map(bool, live)) == 1,
)
def blend(places: Array, planes: Any, weights: Any, samples: Any, *, pixels: Size) -> Any:
    """The derivative of the form by the one of its three operands that is None."""
    return _missing(places, planes, weights, samples, pixels=pixels)
