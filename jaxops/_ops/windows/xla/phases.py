"""The gradient of a convolution's images, which is a transposed convolution, by plain ones.

Along an axis of stride s, write a padded pixel's position as `j * s + r`, and call r its phase.
Only the taps `u * s + r` reach it, from the windows `j - u`. So the pixels of one phase are a
convolution of the responses at stride 1, with those taps reversed, and no zero is multiplied. The
phases that have equally many taps share one convolution, as more filters. That makes at most two
for each axis, whatever the stride.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._ops.images.operands import resized
from jaxops._ops.windows.form import Convolution, Form, has_static_sizes, sizes_of
from jaxops._ops.windows.geometry import WindowAxis
from jaxops._ops.windows.xla.taps import pad_axis


class Phases(NamedTuple):
    """The phases from `first` up to `end`, and the windows that give their pixels."""

    first: int
    end: int
    window: WindowAxis


def split_phases(w: WindowAxis) -> tuple[list[Phases], int]:
    """The phases that some tap reaches, and how many of the pixels that they give are padding.

    The stride or the dilation must be 1.
    """
    fewest, longer = divmod(w.kernel, w.stride)
    runs = [(0, longer, fewest + 1), (longer, w.stride, fewest)]
    runs = [(first, end, taps) for first, end, taps in runs if first < end and taps]
    # Starting any later would take negative padding, which XLA gets wrong.
    start = min(w.before // w.stride, (runs[-1][2] - 1) * w.dilation)
    stop = -(-(w.before + w.size) // w.stride)

    def window(taps: int) -> WindowAxis:
        before, after = (taps - 1) * w.dilation - start, max(stop - w.count, 0)
        return WindowAxis(w.count, taps, 1, w.dilation, before, after, stop - start)

    found = [Phases(first, end, window(taps)) for first, end, taps in runs]
    return found, w.before - start * w.stride


def join_phases(parts: list[Array], axis: int, stride: int) -> Array:
    """Concatenate runs of phases, with zeros for the phases that no tap reaches."""
    joined = jnp.concatenate(parts, axis)
    return pad_axis(joined, axis, 0, stride - joined.shape[axis])


def can_run(form: Form, *, conv: Convolution) -> bool:
    """Whether the images are wanted, at static sizes."""
    return form.images is None and has_static_sizes(form, conv)


def convolve(step: Callable[..., Array], form: Form, *, conv: Convolution) -> Array:
    """The form's derivative by its images, from calls of `step` that give responses."""
    responses, conv = _without_dilated_strides(form.responses, conv)
    (batch, channels, filters), groups = sizes_of(form, conv), conv.groups
    windows, rank = conv.windows, len(conv.windows.axes)
    runs, skipped = zip(*map(split_phases, windows.along), strict=True)

    def of_phases(*chosen: Phases) -> Array:
        """The pixels of these phases, as (N, channels, j, r, j, r, ...) or with channels last."""
        counts = [each.end - each.first for each in chosen]
        weights = form.filters.reshape(groups, filters, channels, *windows.kernel)
        for i, (each, w) in enumerate(zip(chosen, windows.along, strict=True)):
            weights = _taps_by_phase(weights, 3 + 2 * i, each, w)
        order = (0, 2, *range(4, weights.ndim, 2), 1, *range(3, weights.ndim, 2))
        inner = windows._replace(along=tuple(each.window for each in chosen))
        weights = weights.transpose(order).reshape(-1, filters, *inner.kernel)
        found = step(Form(responses, weights, None), conv=conv._replace(windows=inner))
        found = found.reshape(
            *found.shape[: inner.channel],
            groups * channels,
            *counts,
            *found.shape[inner.channel + 1 :],
        )
        return jnp.moveaxis(found, [inner.channel + 1 + i for i in range(rank)], phase_axes)

    def joined(*chosen: Phases) -> Array:
        if (i := len(chosen)) == rank:
            return of_phases(*chosen)
        parts = [joined(*chosen, each) for each in runs[i]]
        return join_phases(parts, phase_axes[i], windows.along[i].stride)

    phase_axes = [axis + i + 1 for i, axis in enumerate(windows.axes)]
    shape = windows.image_shape(batch, groups * channels)
    lengths = [run[0].window.count * w.stride for run, w in zip(runs, windows.along, strict=True)]
    whole = joined().reshape(resized(shape, windows.axes, lengths))
    starts = resized((0,) * len(shape), windows.axes, skipped)
    return lax.slice(
        whole, starts, [start + size for start, size in zip(starts, shape, strict=True)]
    )


def _taps_by_phase(weights: Array, axis: int, phases: Phases, w: WindowAxis) -> Array:
    """Split an axis of taps into the reversed taps of a phase, and these phases."""
    most = -(-w.kernel // w.stride)
    weights = pad_axis(weights, axis, 0, -w.kernel % w.stride)
    weights = weights.reshape(*weights.shape[:axis], most, w.stride, *weights.shape[axis + 1 :])
    weights = lax.slice_in_dim(weights, phases.first, phases.end, axis=axis + 1)
    return jnp.flip(lax.slice_in_dim(weights, 0, phases.window.kernel, axis=axis), axis)


def _without_dilated_strides(responses: Array, conv: Convolution) -> tuple[Array, Convolution]:
    """Along an axis that has both, give the windows that the stride skips a response of 0."""
    along = list(conv.windows.along)
    for i, (axis, w) in enumerate(zip(*conv.windows, strict=True)):
        if w.stride > 1 and w.dilation > 1:
            responses = pad_axis(responses, axis, 0, 0, between=w.stride - 1)
            along[i] = w._replace(stride=1, count=responses.shape[axis])
    return responses, conv._replace(windows=conv.windows._replace(along=tuple(along)))
