"""The step behind `grid_sample`: a weighted gather of pixels, and its gradients.

All are partial derivatives of one trilinear form: the sum, over images n, channels c, corners k and
points q, of `images[n, c, indices[n, k, q]] * weights[n, k, q] * samples[n, c, q]`. The spatial
axes of `images` are flattened into one. An index out of range reads 0. The images may have
half precision; all else, and every result, has at least 32 bits.
"""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import accumulation_dtype, cast, is_half, widen
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, fold_batch, is_unsharded, merge_batch_axes, step, unfold_batch
from jaxops._native.calls import call, is_native_float, native
from jaxops._steps.along_axis import gather, scatter

# The kernel's names for the images, the weights and the samples.
_PARTS = ("planes", "weights", "samples")


def _result_type(indices: Array, images: Any, weights: Any, samples: Any, *, pixels: Size) -> Any:
    given = samples if images is None else images
    dtype = accumulation_dtype(given.dtype)
    if weights is None:
        return jax.ShapeDtypeStruct(indices.shape, dtype)
    length = pixels if images is None else indices.shape[2]
    return jax.ShapeDtypeStruct((*given.shape[:2], length), dtype)


def _by_rows(indices: Array, images: Any, weights: Any, samples: Any, *, pixels: Size) -> Array:
    """The XLA implementation. With channels last, each point gathers or scatters whole rows."""
    corners = jnp.unstack(indices[..., None], axis=1)

    def read(at: Array) -> Array:
        if _is_half(images):  # Few points read them, so they are not transposed.
            return widen(gather(images, at.mT, 2, is_stored=False)).mT
        return gather(images.mT, at, 1)

    if weights is None:
        return jnp.stack([(samples.mT * read(at)).sum(2) for at in corners], 1)
    pairs = zip(corners, jnp.unstack(weights[..., None], axis=1), strict=True)
    if samples is None:
        return functools.reduce(operator.add, (read(at) * w for at, w in pairs)).mT
    rows = jnp.zeros_like(samples, shape=(samples.shape[0], pixels, samples.shape[1]))
    for at, weight in pairs:
        rows = scatter(rows, at, samples.mT * weight, 1, "add")
    return rows.mT


def _by_kernel(indices: Array, *parts: Any, pixels: Size) -> Array:
    wanted = _PARTS[[part is None for part in parts].index(True)]
    parts = jax.tree.map(widen, parts)
    return call(
        "blend", _result_type(indices, *parts, pixels=pixels), indices, *parts, wanted=wanted
    )


def _can_run(indices: Array, *parts: Any, pixels: Size) -> bool:
    return is_native_float(_result_type(indices, *parts, pixels=pixels).dtype)


def _is_faster(indices: Array, images: Any, *_: Any, pixels: Size) -> bool:
    """The kernel needs half-precision images widened, which does not pay for a few points."""
    return not _is_half(images) or math.prod(indices.shape[1:]) >= pixels


def _is_half(images: Array | None) -> bool:
    return images is not None and is_half(images.dtype)


def _shares_images(mapped: Any, *_: Any, **__: Any) -> bool:
    return mapped[1] is False


def _batch(step: Step, size: Size, mapped: Any, *args: Any, pixels: Size) -> Array:
    """Batch without copying unmapped images: the mapped points are joined into one longer list."""
    if not _shares_images(mapped):
        return merge_batch_axes(step, size, mapped, *args, pixels=pixels)
    indices, weights, samples = jax.tree.map(
        functools.partial(fold_batch, size=size, axis=2),
        (args[0], *args[2:]),
        (mapped[0], *mapped[2:]),
    )
    return unfold_batch(step(indices, args[1], weights, samples, pixels=pixels), size, 2)


def _backward(g: Array, _: Any, indices: Array, *parts: Any, live: Any, pixels: Size) -> Any:
    whole = [g if part is None else part for part in parts]

    def by(i: int) -> Array:
        gradient = blend(indices, *whole[:i], None, *whole[i + 1 :], pixels=pixels)
        return cast(gradient, whole[i].dtype)

    return None, *(by(i) if is_live else None for i, is_live in enumerate(live[1:]))


@step(
    [native(_by_kernel, _can_run, is_faster=_is_faster), Implementation("rows", _by_rows)],
    backward=_backward,
    batch=_batch,
    merge_avoids_copies=_shares_images,
    should_merge=is_unsharded,
    is_linear=lambda *live, **_: sum(map(bool, live)) == 1,
)
def blend(indices: Array, images: Any, weights: Any, samples: Any, *, pixels: Size) -> Any:
    """The derivative of the trilinear form with respect to the operand that is None."""
    return _result_type(indices, images, weights, samples, pixels=pixels)
