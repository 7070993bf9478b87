"""The step that batch, group, instance, layer and RMS norm share. `layout.py` explains its view."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation, choose
from jaxops._core.dtypes import accumulation_dtype, cast
from jaxops._core.internals.primitives import Target
from jaxops._core.sizes import Size
from jaxops._core.steps import Step, step
from jaxops._native.calls import native
from jaxops._ops.normalisation import native as kernels
from jaxops._ops.normalisation import xla
from jaxops._ops.normalisation.moments import Moments


def _batch_vjp(step: Step, _size: Size, _: Any, *args: Any, **options: Any) -> Any:
    """One call finds the gradient of `x`. It sums the other two, so XLA finds those by item."""
    x, g, weight, moments = args
    flat_x, flat_g, flat_moments = jax.tree.map(lambda a: lax.collapse(a, 0, 2), (x, g, moments))
    dx = step(flat_x, flat_g, weight, flat_moments, **options)[0].reshape(x.shape)
    of_item = functools.partial(xla.parameter_gradients, **options)
    return dx, *jax.vmap(of_item, (0, 0, None, 0))(*args)


def _is_kernel_only_if_merged(
    target: Target, mapped: Any, x: Array, *_: Any, **options: Any
) -> bool:
    """Whether a kernel would take all items together, though not one by one."""
    maps_x, maps_g, maps_weight, maps_moments = mapped
    if maps_weight or not all((maps_x, maps_g, *maps_moments)):
        return False
    whole, item = (
        choose(normalise_vjp.implementations, target, (each,), options).name
        for each in (lax.collapse(x, 0, 2), jax.ShapeDtypeStruct(x.shape[1:], x.dtype))
    )
    return whole != item


@step(
    [
        native(kernels.normalise_vjp, kernels.can_run, is_faster=kernels.is_faster),
        Implementation("plain", xla.normalise_vjp),
    ],
    batch=_batch_vjp,
    should_merge=_is_kernel_only_if_merged,
)
def normalise_vjp(x: Array, g: Array, weight: Array | None, moments: Moments, **_: Any) -> Any:
    """The gradients of `x`, the weight and the bias, in the accumulation dtype."""
    dtype = accumulation_dtype(x.dtype)
    return tuple(jax.ShapeDtypeStruct(shape, dtype) for shape in (x.shape, *[x.shape[2:3]] * 2))


def _normalise_backward(
    cotangents: Any,
    results: Any,
    x: Array,
    weight: Array | None,
    *_: Any,
    live: Any,
    **options: Any,
) -> tuple[Array | None, ...]:
    (g, d_moments), (_, moments) = cotangents, results
    if moments.scale is None:  # A transpose, in the weight and the bias, is given no results.
        moments = normalise(x, None, None, **options)[1]
    g = jnp.zeros_like(x) if g is None else g
    dx, *d_parameters = normalise_vjp(x, g, weight, moments, **options)
    if d_moments.offset is not None or d_moments.variance is not None:
        dx += xla.through_moments(d_moments, x, moments, **options)
    gradients = cast(dx, x.dtype), *d_parameters
    return tuple(each if flag else None for each, flag in zip(gradients, live, strict=True))


def _batch(step: Step, size: Size, _: Any, x: Array, *parameters: Any, **options: Any) -> Any:
    results = step(x.reshape(size * x.shape[1], *x.shape[2:]), *parameters, **options)
    return jax.tree.map(lambda y: y.reshape(size, x.shape[1], *y.shape[1:]), results)


def _shares_parameters(target: Target, mapped: Any, *_: Any, **__: Any) -> bool:
    return not (target.is_partitioned or any(mapped[1:]))


@step(
    [
        native(kernels.normalise, kernels.can_run, is_faster=kernels.is_faster),
        Implementation("plain", xla.normalise),
    ],
    backward=_normalise_backward,
    batch=_batch,
    should_merge=_shares_parameters,
    is_linear=lambda x, *_, **__: not x,
    skips_unused=True,
)
def normalise(
    x: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    groups: Size,
    epsilon: float,
    centred: bool,
) -> Any:
    """`(x - mean) / sqrt(variance + epsilon) * weight + bias` in the dtype of `x`, and the moments.

    `x` is a float array of shape (items, before, channels, after), and not empty. `weight` and
    `bias` have shape (channels,) and its accumulation dtype. Unless `centred`, the mean counts
    as 0.
    """
    moment: Any = jax.ShapeDtypeStruct((x.shape[0], groups), accumulation_dtype(x.dtype))
    return jax.ShapeDtypeStruct(x.shape, x.dtype), Moments(*[moment] * 4)
