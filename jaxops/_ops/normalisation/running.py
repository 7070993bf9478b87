"""Running statistics: normalising by them, and moving them towards those of a batch."""

from jax import Array, lax

from jaxops._core.dtypes import cast, float_dtype, widen, widen_to_float
from jaxops._core.internals.cotangents import guard_cotangent
from jaxops._core.rules import gradient_rule
from jaxops._numerics.division import average
from jaxops._numerics.workarounds import block_fma, force_rounding, materialised
from jaxops._ops.normalisation.layout import Layout
from jaxops._ops.normalisation.moments import Moments


def updated(running: tuple[Array, Array], moments: Moments | None, momentum: float) -> list[Array]:
    """The running statistics after a batch, if there was one. Its items' moments are averaged."""
    if moments is None or momentum == 1:
        return [cast(old, float_dtype(old.dtype)) for old in running]
    results = []
    for old, new in zip(running, moments.unscaled(1 - momentum), strict=True):
        new = new[0] if new.shape[0] == 1 else average(new, (0,))[0]
        dtype = float_dtype(old.dtype)
        old = widen_to_float(old, dtype)
        # A term of weight 0 is left out, so that an infinite one cannot leave NaN behind.
        new = cast(new, old.dtype) + momentum * old if momentum else new
        results.append(cast(new, dtype))
    return results


def _standardised(x: Array, mean: Array, rstd: Array, layout: Layout) -> Array:
    # The difference of two halves cannot overflow.
    return (widen(x) / 2 - layout.per_channel(mean / 2)) * layout.per_channel(2 * rstd)


def _normalise_by_backward(
    g: Array,
    _: Array,
    x: Array,
    mean: Array,
    variance: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    epsilon: float,
) -> tuple[Array | None, ...]:
    layout = Layout.of(x, x.shape[2])
    g, rstd = layout.compact(g), lax.rsqrt(variance + epsilon)
    factor = rstd if weight is None else rstd * weight

    def sums(g: Array, x: Array, mean: Array, rstd: Array) -> list[Array]:
        terms = widen(g) * _standardised(x, mean, rstd, layout), widen(g)
        return [layout.by_channel(term)[0] for term in terms]

    d_weight, d_bias = materialised(sums, g, force_rounding(layout.compact(x)), mean, rstd)
    dx = guard_cotangent(widen(g) * layout.per_channel(factor))
    return (
        cast(dx, x.dtype).reshape(x.shape),
        -d_bias * factor,
        (d_weight * rstd) * (factor / -2),
        None if weight is None else d_weight,
        None if bias is None else d_bias,
    )


@gradient_rule(_normalise_by_backward)
def normalise_by(
    x: Array,
    mean: Array,
    variance: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    epsilon: float,
) -> Array:
    """`steps.normalise` for one item, with a given mean and variance for each channel.

    It is one elementwise pass, which XLA can fuse with its neighbours.
    """
    layout = Layout.of(x, x.shape[2])
    y = _standardised(block_fma(layout.compact(x)), mean, lax.rsqrt(variance + epsilon), layout)
    return cast(layout.affine(y, weight, bias), x.dtype).reshape(x.shape)
