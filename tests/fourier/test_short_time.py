"""stft and istft: round trips, windows that lose samples, and the cost of framing."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxops
from jaxops._ops.fourier import records as reference
from jaxops.signal import istft, stft
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    f32,
    in_ci,
    lowered,
    megabytes,
    normal,
    run,
    spec,
    split,
    with_gradients,
)

SPECTRA = normal(5, 4, dtype=np.complex64)


def round_trip(x, window, size, hop, **options):
    spectra = stft(x, size, hop, len(window), window, **options)
    if window.dtype.kind == "c":
        options |= {"onesided": False, "return_complex": True}
    return istft(spectra, size, hop, len(window), window, length=x.shape[-1], **options)


@pytest.mark.parametrize(
    ("size", "hop", "window"),
    [
        (9, 2, f32(np.hamming(6))),
        (70, 1, f32(np.hanning(70))),  # Three rounds of overlap-add.
        (8, 3, normal(8, dtype=np.complex64)),
        in_ci(8, 2, f32(1e-20 * np.hanning(8))),
    ],
)
def test_round_trip_and_its_gradients(size, hop, window):
    x = normal(2, 43)
    step = with_gradients(lambda x, w: round_trip(x, w, size, hop, normalized=True))
    y, (by_signal, by_window) = jax.jit(step)(x, window)
    assert_close(y, x, atol=1e-4)
    assert_close(by_signal, x, atol=1e-4)
    assert_close(np.asarray(by_window) * abs(window).max(), np.zeros(len(window)), atol=1e-3)


@pytest.mark.exhaustive
def test_speech_sizes_as_users_compile():
    x, window = normal(4, 16000), f32(np.hanning(400))

    def both(x, window):
        spectra = stft(x, 512, 160, 400, window)
        by_window = jax.grad(lambda w: stft(x, 512, 160, 400, w).real.mean())(window)
        return spectra, istft(spectra, 512, 160, 400, window), by_window

    spectra, y, by_window = run(both, x, window)
    assert_close(spectra, reference.stft(x, 512, 160, 400, window), atol=1e-4)
    assert_close(y, x, atol=1e-5)
    direction = normal(400, seed=1, dtype=np.float64)
    slope = reference.stft(x, 512, 160, 400, direction).real.mean()
    assert_close(np.asarray(by_window) @ direction, slope, rtol=1e-3)


@pytest.mark.parametrize(
    ("window", "options", "sample"),
    [
        (np.hanning(8), {"hop_length": 2, "center": False}, 0),
        (np.blackman(8), {"hop_length": 2, "center": False}, 0),  # Not exactly 0 at its ends.
        (np.hanning(8), {"hop_length": 8}, 3),
        (np.hanning(8), {"hop_length": 2, "length": 11}, 9),
        (np.zeros(8), {}, 0),
    ],
)
@pytest.mark.sampled
def test_window_that_loses_a_sample_gives_no_number(window, options, sample):
    def invert(x, window):
        return istft(x, 8, window=window, **options)

    words = f"istft: the squares of window overlap to 0 at sample {sample} "
    with pytest.raises(ValueError, match=words):
        jax.eval_shape(lambda x: invert(x, window), SPECTRA)
    y, (by_spectra, by_window) = jax.jit(with_gradients(invert))(SPECTRA, f32(window))
    assert all(np.isnan(each).all() for each in (y[:10], by_spectra, by_window))
    errors = (jax.errors.JaxRuntimeError, ValueError)
    with jaxops.check_indices(), pytest.raises(errors, match=words):
        jax.jit(invert)(SPECTRA, f32(window)).block_until_ready()


def test_bad_window_spoils_only_its_own_item():
    windows = f32([np.hamming(8), np.hanning(8)])
    good, bad = jax.vmap(lambda w: istft(SPECTRA, 8, window=w, center=False))(windows)
    assert_close(good, reference.istft(SPECTRA, 8, window=windows[0], center=False), atol=1e-5)
    assert np.isnan(bad).all()


def test_istft_refuses_magnitudes_and_a_complex_window_for_a_real_signal():
    with pytest.raises(TypeError, match="istft: x must be complex"):
        istft(abs(SPECTRA), 8)
    with pytest.raises(TypeError, match="istft: window must be real"):
        istft(SPECTRA, 8, window=np.ones(8, complex))


def test_one_frame():
    assert istft(SPECTRA[:, :1], 8).shape == (0,)
    x = normal(5)
    y, (gradient,) = with_gradients(lambda x: stft(x, 4, 2**40, center=False, onesided=False))(x)
    assert_close(y[:, 0], np.fft.fft(x[:4]), atol=1e-6)
    assert_close(gradient, 4 * f32([x[0], x[3], x[2], x[1], 0]), atol=1e-5)


@pytest.mark.exhaustive
def test_signal_of_symbolic_length():
    def export(*constraints):
        shape = jax.export.symbolic_shape("b, t", constraints=constraints)
        step = with_gradients(lambda x: round_trip(x, f32(np.hamming(8)), 8, 3))
        return jax.export.export(jax.jit(step))(spec(*shape)).call

    with pytest.raises(ValueError, match="Add the constraint 't >= 5'"):
        export()
    step = export("t >= 5")
    for x in (normal(1, 5), normal(2, 19)):
        y, (gradient,) = step(x)
        assert_close(y, x, atol=1e-5)
        assert_close(gradient, x, atol=1e-5)


def test_neither_pass_scatters_or_holds_many_copies_of_the_frames():
    step = with_gradients(lambda x, window: round_trip(x, window, 512, 128))
    arguments = spec(16, 128_000), spec(512)
    assert "stablehlo.scatter" not in lowered(step, *arguments)
    frames = 16 * 1001 * 512 * 4 / 1e6
    assert megabytes(step, *arguments) < 6 * frames


def test_program_stays_small_at_a_hop_of_one():
    text = lowered(lambda x: istft(x, 4096, 1), spec(2049, 10, dtype=np.complex64))
    assert text.count("stablehlo.add") < 100


def test_batch_stays_split_on_an_explicit_mesh():
    mesh = jax.make_mesh((2, 2), ("d", "unused"), (AxisType.Explicit,) * 2)
    with jax.set_mesh(mesh):
        step = with_gradients(lambda x, window: round_trip(x, window, 8, 2))
        assert_gathers_nothing(step, split(mesh, normal(8, 20)), f32(np.hamming(8)))
