"""The step behind every convolution: a partial derivative of the trilinear form in `form.py`.

The derivative by the responses is a convolution, that by the images a transposed convolution, and
that by the filters their gradient. Pairing any of them with a cotangent gives the form again. So
the gradient of one is the other two, and this step serves every order and mix of modes.
"""

import functools
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.dispatch import Implementation
from jaxops._core.sizes import Size, is_static, with_size
from jaxops._core.steps import Step, is_unsharded, loop_over_batch, step
from jaxops._native.calls import native
from jaxops._ops.windows import native as kernels
from jaxops._ops.windows.form import (
    Convolution,
    Form,
    count_terms,
    missing_shape,
    sizes_of,
    terms_per_result,
)
from jaxops._ops.windows.xla import library, phases, products, shifts
from jaxops._ops.windows.xla.taps import MAX_TERMS

_CPU = ("cpu",)
# Below this many terms even XLA's scalar loop is quick, and it compiles soonest.
_FEW_TERMS = 2**16
# XLA's transposed convolution keeps up with `phases` as far as a stride of 2 along two axes.
_FEW_PHASES = 4
# Over more pixels than this, XLA's product of a matrix and a vector loses digits.
_MANY_PIXELS = 2**16
_FEW_CHANNELS = 8
_FEW_TAPS, _MIN_ROW = 9, 14


def _is_large(form: Form, *, conv: Convolution) -> bool:
    """Whether XLA's scalar loop would be slow, or would lose digits."""
    return count_terms(form, conv) >= _FEW_TERMS or terms_per_result(form, conv) > MAX_TERMS


def kernel_is_faster(form: Form, *_: Any, conv: Convolution, **__: Any) -> bool:
    """The kernels' vectors run along the channels. With few of those, XLA wins where it fuses."""
    sizes = sizes_of(form, conv)
    is_wide = conv.groups * max(sizes[1:]) >= _FEW_CHANNELS
    is_shifted = form.responses is None and sizes.channels == 1 and shifts.can_run(form, conv=conv)
    is_fused = conv.groups > 1 or conv.windows.taps == 1 or is_shifted
    is_worthwhile = (is_wide or not is_fused) and not _suits_planes(form, conv)
    return _is_large(form, conv=conv) and is_worthwhile


def _suits_planes(form: Form, conv: Convolution) -> bool:
    """Whether it is a small depthwise one with channels first, which the kernel must transpose."""
    windows, (_, channels, filters) = conv.windows, sizes_of(form, conv)
    is_depthwise = conv.groups > 1 and channels == filters == 1 and windows.channel == 1
    is_small = windows.taps <= _FEW_TAPS and all(w.stride == 1 for w in windows.along)
    # `shifts` stores the padded image, which a wide dilation makes many times larger.
    is_compact = all(w.before + w.after <= w.size // 2 for w in windows.along)
    return is_depthwise and is_small and is_compact and windows.along[-1].count >= _MIN_ROW


def _pointwise_is_faster(form: Form, *, conv: Convolution) -> bool:
    """Each image gets a copy of the filters, which must be no larger than its pixels."""
    sizes, pixels = sizes_of(form, conv), math.prod(conv.windows.counts)
    width = min(sizes.channels, sizes.filters)
    loses_digits = form.filters is None and width == 1 and pixels > _MANY_PIXELS
    return _is_large(form, conv=conv) and pixels >= width and not loses_digits


def _shifts_are_faster(form: Form, *, conv: Convolution) -> bool:
    is_narrow = conv.groups > 1 or sizes_of(form, conv).channels == 1
    return _is_large(form, conv=conv) and is_narrow


def _library_is_slow(form: Form, *, conv: Convolution) -> bool:
    """XLA's convolution is fast only for one group of narrow floats, along one or two axes."""
    windows = conv.windows
    is_unusual = conv.groups > 1 or form.dtype.itemsize > 4 or len(windows.axes) > 2
    is_extreme = windows.taps == 1 or windows.taps > math.prod(w.size for w in windows.along)
    return _is_large(form, conv=conv) and (is_unusual or is_extreme)


def _phases_are_faster(form: Form, *, conv: Convolution) -> bool:
    has_many = math.prod(w.stride for w in conv.windows.along) > _FEW_PHASES
    has_many |= library.has_long_sums(form, conv)
    return _library_is_slow(form, conv=conv) or (_is_large(form, conv=conv) and has_many)


def _by_phases(form: Form, *, conv: Convolution) -> Array:
    return phases.convolve(convolve, form, conv=conv)


def gradients_of(g: Array, form: Form, live: Form, conv: Convolution) -> Form:
    """The gradients of the factors that `live` flags, from the cotangent of the missing one."""
    whole = Form(*(g if factor is None else factor for factor in form))
    gradients = (
        convolve(whole._replace(**{name: None}), conv=conv) if is_live else None
        for name, is_live in live._asdict().items()
    )
    return Form(*gradients)


def _backward(g: Array, _: Any, form: Form, *, live: tuple[Form], conv: Convolution) -> tuple[Form]:
    return (gradients_of(g, form, live[0], conv),)


def _tangent(tangents: Form, *, args: tuple[Form], conv: Convolution) -> Array:
    varied = {name: t for name, t in tangents._asdict().items() if t is not None}
    terms = (convolve(args[0]._replace(**{name: t}), conv=conv) for name, t in varied.items())
    return functools.reduce(operator.add, terms)


def _batch(step: Step, size: Size, mapped: tuple[Form], form: Form, *, conv: Convolution) -> Array:
    """Merge the items into the one index that no unmapped factor has, so that none is copied."""
    channel, groups = conv.windows.channel, conv.groups
    # For each factor, the axis that takes the items, and how many groups come before them in it.
    if mapped[0].filters is False:  # More images.
        places = Form((0, 1), None, (0, 1))
    elif mapped[0].images is False:  # More filters in each group.
        places = Form(None, (0, groups), (channel, groups))
    elif mapped[0].responses is False:  # More channels in each group.
        places = Form((channel, groups), (1, 1), None)
    elif is_static(size):  # More groups.
        places, conv = Form((channel, 1), (0, 1), (channel, 1)), conv._replace(groups=size * groups)
    else:
        return loop_over_batch(step, size, mapped, form, conv=conv)
    pairs = list(zip(form, places, strict=True))
    merged = Form(*(x if x is None or place is None else _fold(x, *place) for x, place in pairs))
    return _unfold(step(merged, conv=conv), size, *next(place for x, place in pairs if x is None))


def _fold(x: Array, axis: int, groups: Size) -> Array:
    size, shape = x.shape[0], x.shape[1:]
    x = x.reshape(size, *shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])
    return jnp.moveaxis(x, 0, axis + 1).reshape(with_size(shape, axis, size * shape[axis]))


def _unfold(x: Array, size: Size, axis: int, groups: Size) -> Array:
    shape = with_size(x.shape, axis, x.shape[axis] // size)
    x = x.reshape(*shape[:axis], groups, size, shape[axis] // groups, *shape[axis + 1 :])
    return jnp.moveaxis(x, axis + 1, 0).reshape(size, *shape)


@step(
    [
        native(kernels.convolve, kernels.can_convolve, is_faster=kernel_is_faster),
        Implementation("matrices", products.at_once, None, products.is_matrix_product, _is_large),
        Implementation("phases", _by_phases, _CPU, phases.can_run, _phases_are_faster),
        Implementation(
            "pointwise", products.by_images, _CPU, products.is_pointwise, _pointwise_is_faster
        ),
        Implementation("shifts", shifts.convolve, _CPU, shifts.can_run, _shifts_are_faster),
        Implementation("products", products.by_taps, _CPU, products.can_run, _library_is_slow),
        Implementation("library", library.convolve),
    ],
    backward=_backward,
    tangent=_tangent,
    batch=_batch,
    should_merge=is_unsharded,
    merge_avoids_copies=lambda *_, **__: True,
    is_linear=lambda live, **_: sum(map(bool, live)) == 1,
)
def convolve(form: Form, *, conv: Convolution) -> jax.ShapeDtypeStruct:
    """The derivative of the form by the factor that is None. No array may be empty."""
    return jax.ShapeDtypeStruct(missing_shape(form, conv), form.dtype)
