"""A convolution and its epilogue in one pass: a scale, a shift, a residual and an activation.

A kernel applies them while the sums are in registers. The derivatives are those of the parts.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.dispatch import Implementation
from jaxops._core.dtypes import cast, widen
from jaxops._core.internals.avals import zero_tangent
from jaxops._core.internals.primitives import Target
from jaxops._core.pushforward import over_live_inputs
from jaxops._core.sizes import Size, surely_less, with_size
from jaxops._core.steps import Step, merge_batch_axes, step
from jaxops._core.surrogates import with_derivative_of
from jaxops._native.calls import native
from jaxops._numerics.replication import broadcast_product, replicate, sum_to_shape
from jaxops._ops.activations.piecewise import hardswish, relu, relu6
from jaxops._ops.activations.smooth import silu
from jaxops._ops.windows import native as kernels
from jaxops._ops.windows.form import Convolution, Epilogue, Form, missing_shape
from jaxops._ops.windows.trilinear import convolve, gradients_of, kernel_is_faster

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    f.__name__: f for f in (relu, relu6, hardswish, silu)
}
# For these, the result shows where the slope is 0.
_CLAMPS: dict[str, Callable[[Array], Array]] = {
    "relu": lambda y: y <= 0,
    "relu6": lambda y: (y <= 0) | (y >= 6),
}


def convolve_with_epilogue(
    form: Form, epilogue: Epilogue, *, conv: Convolution, activation: str = "none"
) -> Array:
    """`activation(convolve(form) * scale + shift + residual)`, for images or responses.

    A `scale` is only for responses, and has their accumulation dtype, as `shift` has.
    """
    is_affine = activation == "none" and epilogue.residual is None
    if is_affine and epilogue.scale is None and epilogue.shift is None:
        return convolve(form, conv=conv)
    # Every route computes its result in one pass. They differ in what a derivative has to keep.
    needs_parts = activation not in ("none", *_CLAMPS) or _scales_responses(form, epilogue, conv)
    if needs_parts:
        return convolve_activated(form, epilogue, conv=conv, activation=activation)
    if is_affine:
        return convolve_affine(form, epilogue, conv=conv)
    return _with_slope_from_result(form, epilogue, conv, activation)


def _scales_responses(form: Form, epilogue: Epilogue, conv: Convolution) -> bool:
    """Whether a derivative should scale the responses, since they are fewer than the filters."""
    responses = math.prod(missing_shape(form, conv))
    return epilogue.scale is not None and surely_less(responses, form.filters.size)


def _with_slope_from_result(
    form: Form, epilogue: Epilogue, conv: Convolution, activation: str
) -> Array:
    """With a clamp or no activation, whose derivative does not need the activation's input.

    So the forward pass stays fused under `grad`.
    """

    def plain(y: Array, form: Form, epilogue: Epilogue) -> Array:
        before = _before_activation(form, epilogue, conv)
        return before if activation == "none" else jnp.where(_CLAMPS[activation](y), y, before)

    y = convolve_activated(*lax.stop_gradient((form, epilogue)), conv=conv, activation=activation)
    return with_derivative_of(plain, lambda y, *_: y, y, form, epilogue)


def _by_channel(values: Array, rank: int, axis: int) -> Array:
    return values.reshape(with_size((1,) * rank, axis, values.shape[0]))


def shifted(y: Array, shift: Array | None, conv: Convolution) -> Array:
    """`y` plus a term for each channel, if there is one."""
    if shift is None:
        return y
    shift = replicate(_by_channel(shift, y.ndim, conv.windows.channel), shape=y.shape)
    return cast(widen(y) + shift, y.dtype)


def _affine_in_parts(form: Form, epilogue: Epilogue, *, conv: Convolution) -> Array:
    y = convolve(form, conv=conv)
    if epilogue.scale is not None:
        y = broadcast_product(widen(y), _by_channel(epilogue.scale, y.ndim, conv.windows.channel))
    return cast(shifted(y, epilogue.shift, conv), form.dtype)


def _affine_tangent(d_form: Form, d_epilogue: Epilogue, *, args: Any, conv: Convolution) -> Array:
    """The scale goes into the filters, so that no derivative needs the unscaled responses."""

    def folded(form: Form, epilogue: Epilogue) -> Array:
        if epilogue.scale is not None:
            rows = broadcast_product(lax.collapse(widen(form.filters), 1), epilogue.scale[:, None])
            form = form._replace(filters=cast(rows, form.dtype).reshape(form.filters.shape))
        return shifted(convolve(form, conv=conv), epilogue.shift, conv)

    given = d_form, d_epilogue
    tangents = jax.tree.map(lambda x, t: zero_tangent(x) if t is None else t, tuple(args), given)
    return jax.jvp(*over_live_inputs(folded, args, tangents))[1]


def _is_affine(form: Form, epilogue: Epilogue, **_: Any) -> bool:
    """Whether the flagged arrays are at most one factor and the shift."""
    return sum(map(bool, form)) <= 1 and not epilogue.scale


def _affine_transpose(
    g: Array, _: Any, form: Form, epilogue: Epilogue, *, live: Any, conv: Convolution
) -> tuple[Form, Epilogue]:
    """Only for `jax.linear_transpose`: gradients come from `_affine_tangent`."""
    (scale, shift, _), (live_form, live_epilogue) = epilogue, live
    by_channel = functools.partial(_by_channel, rank=g.ndim, axis=conv.windows.channel)
    scaled = g if scale is None else cast(widen(g) * by_channel(scale), g.dtype)
    d_shift = sum_to_shape(g, by_channel(shift).shape).ravel() if live_epilogue.shift else None
    return gradients_of(scaled, form, live_form, conv), Epilogue(shift=d_shift)


def _before_activation(form: Form, epilogue: Epilogue, conv: Convolution) -> Array:
    affine = epilogue._replace(residual=None)
    if _scales_responses(form, affine, conv):
        y = _affine_in_parts(form, affine, conv=conv)
    else:
        y = convolve_with_epilogue(form, affine, conv=conv)
    return y if epilogue.residual is None else y + epilogue.residual


def _activated_in_parts(
    form: Form, epilogue: Epilogue, *, conv: Convolution, activation: str
) -> Array:
    y = _before_activation(form, epilogue, conv)
    return y if activation == "none" else ACTIVATIONS[activation](y)


def _maps_only_images(target: Target, mapped: Any, *_: Any, **__: Any) -> bool:
    """Whether `_batch` applies. If not, JAX maps the implementation, which copies nothing."""
    form, (scale, shift, residual) = mapped
    is_shared = not (form.filters or scale or shift)
    return is_shared and residual is not False and any(form) and not target.is_partitioned


def _batch(
    step: Step, size: Size, mapped: Any, form: Form, epilogue: Epilogue, **options: Any
) -> Any:
    def of_images(images: Any, responses: Any, residual: Any) -> Array:
        merged = Form(images, form.filters, responses), epilogue._replace(residual=residual)
        return step(*merged, **options)

    arrays = form.images, form.responses, epilogue.residual
    return merge_batch_axes(of_images, size, jax.tree.map(lambda _: True, arrays), *arrays)


def _kernel_is_faster(form: Form, *_: Any, conv: Convolution, **__: Any) -> bool:
    """With large planes the parts win: they take no transposition, which outweighs fusing."""
    return kernel_is_faster(form, conv=conv) and not kernels.has_planes(form, conv)


def _fused_step(in_parts: Callable[..., Array], **rules: Any) -> Callable[..., Step]:
    implementations = [
        native(kernels.convolve, kernels.can_convolve, is_faster=_kernel_is_faster),
        Implementation("parts", in_parts),
    ]
    return step(implementations, batch=_batch, should_merge=_maps_only_images, **rules)


@_fused_step(
    _affine_in_parts, tangent=_affine_tangent, backward=_affine_transpose, is_linear=_is_affine
)
def convolve_affine(form: Form, epilogue: Epilogue, *, conv: Convolution) -> Any:
    """With only a scale and a shift. Its result is fused when it is differentiated too."""
    return jax.ShapeDtypeStruct(missing_shape(form, conv), form.dtype)


@_fused_step(_activated_in_parts)
def convolve_activated(
    form: Form, epilogue: Epilogue, *, conv: Convolution, activation: str
) -> Any:
    """With any epilogue. Its derivative takes the parts."""
    return jax.ShapeDtypeStruct(missing_shape(form, conv), form.dtype)
