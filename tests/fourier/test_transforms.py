"""The transforms at awkward lengths and ranks, their gradients, and their frequencies."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

from jaxops import fft
from jaxops._ops.fourier.dft import irfft_of_any_spectrum
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    exported,
    lowered,
    mesh_of,
    normal,
    spec,
    split,
    with_gradients,
)


def spectrum(*shape):
    return normal(*shape, dtype=np.complex64)


def transposed_by_numpy(function, x, g):
    """The gradient of a real-linear function in JAX's convention, one basis vector at a time."""
    basis = np.eye(x.size).reshape(-1, *x.shape)
    real = np.reshape([(g * function(e)).sum().real for e in basis], x.shape)
    return (
        real - 1j * transposed_by_numpy(lambda e: function(1j * e), x.real, g)
        if np.iscomplexobj(x)
        else real
    )


@pytest.mark.parametrize(
    ("name", "x", "cases"),
    [
        ("irfftn", spectrum(3, 3), [[1], [2], [4], [5], [8], [2, 5], [4, 4]]),
        ("rfftn", normal(3, 4), [[1], [2], [4], [7], [2, 5]]),
        ("irfftn", spectrum(2, 3, 2, 2), [[2, 3, 2, 3]]),
    ],
)
def test_real_transforms_and_gradients_at_odd_and_even_lengths(name, x, cases):
    """The spectra and cotangents are those of no real signal."""

    def both(x):
        return [
            with_gradients(lambda x, s=s: getattr(fft, name)(x, s, norm="ortho"))(x) for s in cases
        ]

    for s, (y, (gradient,)) in zip(cases, jax.jit(both)(x), strict=True):

        def reference(x, s=s):
            return getattr(np.fft, name)(x, s, range(-len(s), 0), "ortho")

        assert_close(y, reference(x), atol=1e-5)
        assert_close(gradient, transposed_by_numpy(reference, x, np.asarray(y)), atol=1e-5)


def test_seven_axes_in_any_order():
    x, axes = normal(2, 3, 1, 2, 3, 2, 3, 2), [6, 0, 3, 7, 2, 4, 1]
    whole, half = jax.jit(lambda x: (fft.ifftn(x, axes=axes), fft.rfftn(x, axes=axes)))(x)
    assert_close(whole, np.fft.ifftn(x, axes=axes), atol=1e-6)
    assert_close(half, np.fft.rfftn(x, axes=axes), atol=1e-4)


@pytest.mark.parametrize("lengths", [(4,), (5,), (3, 2, 4)])
def test_inverse_for_accelerators_ignores_the_same_parts_as_numpy(lengths):
    x = spectrum(3, 2, 3)
    want = np.fft.irfftn(x, lengths, range(-len(lengths), 0))
    assert_close(jax.jit(irfft_of_any_spectrum, static_argnums=1)(x, lengths), want, atol=1e-6)


def test_gradient_of_rfft_gives_cufft_no_imaginary_first_bin():
    step = with_gradients(fft.rfft)
    assert "stablehlo.select" in lowered(step, spec(2**13), platform="cuda")
    assert "stablehlo.select" not in lowered(step, spec(2**13))


def test_half_types_are_transformed_in_float32():
    y = fft.rfft(np.full(1000, 100, np.float16))
    assert y.dtype == np.complex64
    assert_close(y[0], 1e5)


def test_empty_axis_is_padded_to_a_given_length():
    assert fft.irfft(np.zeros((2, 0), np.complex64), 3).tolist() == [[0, 0, 0]] * 2


def test_symbolic_axis_needs_a_static_length():
    with pytest.raises(ValueError, match="rfft: XLA needs a static length"):
        exported(fft.rfft, ("t", "float32"))
    step = exported(with_gradients(lambda x: fft.rfft(x, 4, norm="ortho")), ("t", "float32"))
    for x in (normal(3), normal(6)):
        y, (gradient,) = step(x)
        assert_close(y, np.fft.rfft(x, 4, norm="ortho"), atol=1e-6)
        want = transposed_by_numpy(lambda x: np.fft.rfft(x, 4, norm="ortho"), x, np.asarray(y))
        assert_close(gradient, want, atol=1e-6)


def test_batch_stays_split_on_an_explicit_mesh():
    x, mesh = normal(8, 6, 2), mesh_of(AxisType.Explicit)
    with jax.set_mesh(mesh):
        assert_gathers_nothing(with_gradients(lambda x: fft.rfft(x, axis=1)), split(mesh, x))
    assert_close(fft.rfft(split(mesh, x), axis=1), np.fft.rfft(x, axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("axes", "function"),
    [
        (("a", "b"), jax.vmap(fft.rfft)),
        (("a", None), jax.vmap(fft.rfft)),
        (("a", None, "b"), fft.rfft),
        ((None, ("a", "b")), fft.rfft),
    ],
)
def test_mesh_of_two_explicit_axes(axes, function):
    x, mesh = normal(2, 4, 6), jax.make_mesh((2, 2), ("a", "b"), (AxisType.Explicit,) * 2)
    with jax.set_mesh(mesh):
        y, (gradient,) = jax.jit(with_gradients(function))(jax.device_put(x, jax.P(*axes)))
    assert_close(y, np.fft.rfft(x), atol=1e-5)
    assert_close(gradient, transposed_by_numpy(np.fft.rfft, x, np.asarray(y)), atol=1e-4)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_transformed_axis_may_be_split(kind):
    x, mesh = normal(8, 3), mesh_of(kind)
    assert_close(fft.fft2(split(mesh, x)), np.fft.fft2(x), atol=1e-5)
    z = spectrum(8, 3, 2)  # Split as XLA would split the transform itself, if it could.
    assert_close(fft.fft(split(mesh, z), axis=0), np.fft.fft(z, axis=0), atol=1e-5)


@pytest.mark.parametrize("is_exported", [False, True])
def test_transform_of_a_middle_axis_on_an_auto_mesh(is_exported):
    """XLA would give the FFT a transposed layout, and fail at run time."""
    x = spectrum(4, 3, 5)
    placed = split(mesh_of(AxisType.Auto), x)
    step = jax.jit(with_gradients(lambda x: fft.fft(x, axis=1)))
    y, (gradient,) = (jax.export.export(step)(placed).call if is_exported else step)(placed)
    assert_close(y, np.fft.fft(x, axis=1), atol=1e-5)
    assert_close(gradient, np.fft.fft(np.fft.fft(x, axis=1), axis=1), atol=1e-5)


def test_frequencies_are_rounded_once():
    assert fft.rfftfreq(400, 1 / 16000).tolist() == list(range(0, 8001, 40))
    want = np.fft.fftfreq(70001).astype(np.float16)
    np.testing.assert_array_equal(fft.fftfreq(70001, dtype="float16"), want)
