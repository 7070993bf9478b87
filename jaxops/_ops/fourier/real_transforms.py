"""Transforms between a real signal and half of its spectrum."""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike
from jaxops._core.errors import op
from jaxops._ops.fourier.body import along_axis, over_axes


@op
def rfft(
    x: ArrayLike,
    n: IntLike | None = None,
    axis: IntLike = -1,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The first `n // 2 + 1` bins of the `fft` of a real signal. The others are their conjugates.

    Args:
        x: A real array, at least 1-D. Its other axes may be empty or symbolic.
        n: Static. The axis is first cut to this length, or padded at its end with zeros. It is
            required if the axis is empty or symbolic.
        axis: Static. The axis to transform.
        norm: Static. As in `fft`.

    Returns:
        An array with `n // 2 + 1` bins along `axis`, in the order of `rfftfreq`. It is complex128
        for float64, and otherwise complex64.

    Examples:
        >>> jaxops.fft.rfft([1, 2, 3, 4]).real.tolist()
        [10.0, -2.0, -2.0]
    """
    return along_axis("rfft", x, n, axis, norm)


@op
def irfft(
    x: ArrayLike,
    n: IntLike | None = None,
    axis: IntLike = -1,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The inverse of `rfft`.

    The imaginary part of the first bin is ignored, and that of bin `n / 2` if `n` is even. They get
    no gradient.

    Args:
        x: Half a spectrum, at least 1-D. Its other axes may be empty. The axis is first cut to
            `n // 2 + 1` bins, or padded with zeros.
        n: Static. The signal's length. The default, `2 * (bins - 1)`, is even, so pass `n` to
            recover a signal of odd length.
        axis: Static. The axis to transform.
        norm: Static. The `norm` that `rfft` was given.

    Returns:
        A real array of length `n` along `axis`, in the precision of `x`. Integers give float32.

    Examples:
        >>> jaxops.fft.irfft(jaxops.fft.rfft([1, 2, 3]), n=3).round().tolist()
        [1.0, 2.0, 3.0]
    """
    return along_axis("irfft", x, n, axis, norm)


@op
def rfft2(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """`rfftn` over two axes, by default the last two.

    Args:
        x: A real array, at least 2-D. Its other axes may be empty.
        s: Static. Two lengths, to which the axes are first cut or padded with zeros.
        axes: Static. Two distinct axes. The second is halved.
        norm: Static. As in `fftn`.

    Returns:
        A complex array with the sizes `s[0]` and `s[1] // 2 + 1` along `axes`.

    Examples:
        >>> jaxops.fft.rfft2(jnp.ones((3, 4, 6))).shape
        (3, 4, 4)
    """
    return over_axes("rfft", x, s, axes, norm, pair=True)


@op
def irfft2(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The inverse of `rfft2`.

    Args:
        x: Half a spectrum, at least 2-D. Its other axes may be empty.
        s: Static. The signal's two lengths. Pass them if the second is odd, as in `irfft`.
        axes: Static. Two distinct axes. The second is the halved one.
        norm: Static. The `norm` that `rfft2` was given.

    Returns:
        A real array with the sizes `s` along `axes`.

    Examples:
        >>> jaxops.fft.irfft2(jaxops.fft.rfft2(jnp.ones((4, 5))), s=[4, 5]).shape
        (4, 5)
    """
    return over_axes("irfft", x, s, axes, norm, pair=True)


@op
def rfftn(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = None,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The `fftn` of a real signal over any number of axes, of which the last is halved.

    Args:
        x: A real array, at least 1-D. Its other axes may be empty or symbolic.
        s: Static. A length for each of `axes`, to which it is first cut or padded with zeros.
        axes: Static. Distinct axes. By default the last `len(s)`, or all if `s` is None too.
        norm: Static. As in `fftn`.

    Returns:
        A complex array with the sizes `s` along `axes`, but `s[-1] // 2 + 1` along `axes[-1]`.

    Examples:
        >>> jaxops.fft.rfftn(jnp.ones((6, 5)), axes=[1, 0]).shape
        (4, 5)
    """
    return over_axes("rfft", x, s, axes, norm)


@op
def irfftn(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = None,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The inverse of `rfftn`: `irfft` along `axes[-1]`, after `ifftn` over the other `axes`.

    Args:
        x: Half a spectrum, at least 1-D. Its other axes may be empty.
        s: Static. The signal's lengths along `axes`. Pass them if the last is odd, as in `irfft`.
        axes: Static. Distinct axes. By default the last `len(s)`, or all if `s` is None too.
        norm: Static. The `norm` that `rfftn` was given.

    Returns:
        A real array with the sizes `s` along `axes`.

    Examples:
        >>> jaxops.fft.irfftn(jnp.ones((2, 2, 2, 3))).shape
        (2, 2, 2, 4)
    """
    return over_axes("irfft", x, s, axes, norm)
