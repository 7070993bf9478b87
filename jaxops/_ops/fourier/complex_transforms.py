"""Transforms between a signal and its whole spectrum."""

from __future__ import annotations

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, IntsLike
from jaxops._core.errors import op
from jaxops._ops.fourier.body import along_axis, over_axes


@op
def fft(
    x: ArrayLike,
    n: IntLike | None = None,
    axis: IntLike = -1,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The discrete Fourier transform along one axis.

    Args:
        x: A real or complex array, at least 1-D. Its other axes may be empty or symbolic.
        n: Static. The axis is first cut to this length, or padded at its end with zeros. It is
            required if the axis is empty or symbolic.
        axis: Static. The axis to transform.
        norm: Static. Which direction divides by `n`: "backward" for the inverse transform,
            "forward" for this one, or "ortho" for both, by its square root.

    Returns:
        An array with `n` bins along `axis`, in the order of `fftfreq`. It is complex128 for float64
        and complex128, and otherwise complex64.

    Examples:
        >>> jaxops.fft.fft([0, 1, 0, 0]).imag.tolist() == [0, -1, 0, 1]
        True
    """
    return along_axis("fft", x, n, axis, norm)


@op
def ifft(
    x: ArrayLike,
    n: IntLike | None = None,
    axis: IntLike = -1,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The inverse of `fft`.

    Args:
        x: A spectrum in the order of `fftfreq`, at least 1-D. Its other axes may be empty.
        n: Static. The axis is first cut to this length, or padded at its end with zeros.
        axis: Static. The axis to transform.
        norm: Static. The `norm` that `fft` was given.

    Returns:
        A complex array of length `n` along `axis`, in the dtype that `fft` gives.

    Examples:
        >>> jaxops.fft.ifft([4, 0, 0, 0]).real.tolist()
        [1.0, 1.0, 1.0, 1.0]
    """
    return along_axis("ifft", x, n, axis, norm)


@op
def fft2(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """`fftn` over two axes, by default the last two.

    Args:
        x: A real or complex array, at least 2-D. Its other axes may be empty.
        s: Static. Two lengths, to which the axes are first cut or padded with zeros.
        axes: Static. Two distinct axes.
        norm: Static. As in `fftn`.

    Returns:
        A complex array with the sizes `s` along `axes`.

    Examples:
        >>> jaxops.fft.fft2([[1, 2], [3, 4]]).real.tolist()
        [[10.0, -2.0], [-4.0, 0.0]]
    """
    return over_axes("fft", x, s, axes, norm, pair=True)


@op
def ifft2(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = (-2, -1),
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The inverse of `fft2`.

    Args:
        x: A spectrum, at least 2-D. Its other axes may be empty.
        s: Static. Two lengths, to which the axes are first cut or padded with zeros.
        axes: Static. Two distinct axes.
        norm: Static. The `norm` that `fft2` was given.

    Returns:
        A complex array with the sizes `s` along `axes`.

    Examples:
        >>> jaxops.fft.ifft2([[10, -2], [-4, 0]]).real.tolist()
        [[1.0, 2.0], [3.0, 4.0]]
    """
    return over_axes("ifft", x, s, axes, norm, pair=True)


@op
def fftn(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = None,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The discrete Fourier transform over any number of axes.

    Args:
        x: A real or complex array, at least 1-D. Its other axes may be empty or symbolic.
        s: Static. A length for each of `axes`, to which it is first cut or padded with zeros.
        axes: Static. Distinct axes. By default the last `len(s)`, or all if `s` is None too.
        norm: Static. As in `fft`, with the product of the lengths for `n`.

    Returns:
        A complex array with the sizes `s` along `axes`, in the dtype that `fft` gives.

    Examples:
        >>> complex(jaxops.fft.fftn(jnp.ones((2, 2, 2, 2)))[0, 0, 0, 0])
        (16+0j)
    """
    return over_axes("fft", x, s, axes, norm)


@op
def ifftn(
    x: ArrayLike,
    s: IntsLike | None = None,
    axes: IntsLike | None = None,
    norm: str = "backward",
    name: str | None = None,
) -> Array:
    """The inverse of `fftn`.

    Args:
        x: A spectrum, at least 1-D. Its other axes may be empty.
        s: Static. A length for each of `axes`, to which it is first cut or padded with zeros.
        axes: Static. Distinct axes. By default the last `len(s)`, or all if `s` is None too.
        norm: Static. The `norm` that `fftn` was given.

    Returns:
        A complex array with the sizes `s` along `axes`.

    Examples:
        >>> jaxops.fft.ifftn(jnp.ones((2, 1, 2))).real.tolist()
        [[[1.0, 0.0]], [[0.0, 0.0]]]
    """
    return over_axes("ifft", x, s, axes, norm)
