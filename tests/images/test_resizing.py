"""Every implementation of `interpolate`, against one matrix for each axis."""

import jax
import numpy as np
import pytest

from jaxops._ops.images.resampling import resample
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    chosen,
    exported,
    f32,
    grad_of_sum,
    inf,
    names_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled

on_every_implementation = on(*names_of(resample))


def cubic(d, a):
    near, far = (a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)
    return np.where(d <= 1, near, np.where(d < 2, far, 0))


def matrix(old, new, mode, antialias=False):
    if mode == "nearest":
        return np.eye(old)[np.arange(new) * old // new]
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    indices = np.arange(old) if antialias else np.arange(-2, old + 2)
    d = abs(indices - centres) / (max(old / new, 1) if antialias else 1)
    weights = cubic(d, -0.5 if antialias else -0.75) if mode == "bicubic" else np.maximum(1 - d, 0)
    return (weights / weights.sum(1, keepdims=True)) @ np.eye(old)[indices.clip(0, old - 1)]


def apply(x, matrices, first):
    for axis, each in enumerate(matrices, first):
        x = np.moveaxis(np.tensordot(each, x, (1, axis)), 0, axis)
    return x


@on_every_implementation
@pytest.mark.parametrize(
    ("shape", "size", "layout", "options"),
    [
        ((2, 3, 37, 21), (150, 43), "NCHW", {"mode": "bilinear"}),
        ((2, 3, 150, 21), (67, 50), "NCHW", {"mode": "bicubic"}),
        ((1, 150, 90, 5), (11, 100), "NHWC", {"mode": "bicubic", "antialias": True}),
        ((2, 2, 90, 40), (20, 17), "NCHW", {"mode": "bilinear", "antialias": True}),
        ((2, 5, 7, 6, 3), (9, 4, 13), "NDHWC", {"mode": "trilinear"}),
        ((2, 3, 16), (64,), "NCW", {"mode": "nearest"}),
    ],
    ids=str,
)
def test_values_and_gradients(shape, size, layout, options):
    x, first = normal(*shape), 1 if layout[-1] == "C" else 2
    matrices = [matrix(old, new, **options) for old, new in zip(shape[first:], size, strict=False)]
    y, (gradient,) = run(
        with_gradients(lambda x: F.interpolate(x * 1.37, size, data_format=layout, **options)), x
    )
    want = apply(x * 1.37, matrices, first)
    assert_close(y, want, atol=1e-5)
    assert_close(gradient, 1.37 * apply(want, [each.T for each in matrices], first), atol=1e-4)


@on_every_implementation
def test_a_tap_of_weight_zero_does_not_propagate_nan():
    row = f32([[[1, nan, 3, inf]]])
    got = F.interpolate(row, 7, mode="linear", align_corners=True)
    assert_close(got[0, 0], [1, nan, nan, nan, 3, inf, inf])
    assert_close(grad_of_sum(lambda x: F.interpolate(x, 2) * inf, row)[0, 0], [inf, 0, inf, 0])


def test_a_result_of_size_one_reads_the_middle():
    assert F.interpolate([[[0.0, 2, 4, 9]]], 1, mode="linear").item() == 3


@needs_kernels
def test_vmap_uses_the_kernel():
    resize = jax.vmap(lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"))
    assert chosen(with_gradients(resize), spec(8, 1, 32, 64, 64)) == {"resample.native"}


def test_a_scale_that_changes_no_size_changes_nothing():
    x = normal(1, 1, 5, 5)
    assert_close(F.interpolate(x, scale_factor=1.19, mode="bicubic"), x, 0)


@pytest.mark.parametrize("mode", ["area", "linear"])
def test_a_long_symbolic_axis_has_exact_positions(mode):
    x = normal(1, 1, 100_000)
    got = exported(lambda x: F.interpolate(x, 50_000, mode=mode), ("1, 1, n", "float32"))(x)
    assert_close(got, x.reshape(1, 1, -1, 2).mean(3), atol=1e-6)


def test_a_symbolic_size_refuses_a_scale_whose_rounding_would_differ():
    with pytest.raises(ValueError, match="interpolate: cannot scale the symbolic size n"):
        exported(lambda x: F.interpolate(x, scale_factor=0.7), ("1, 1, n", "float32"))


@pytest.mark.exhaustive
def test_long_images():
    area = F.interpolate(np.full((1, 1, 1_000_003), 0.1, np.float32), [2], mode="area")
    assert_close(area, [[[0.1, 0.1]]], 1e-4)
    x = (np.arange(17_000_000) % 251).astype(np.uint8)[None, None]
    assert np.array_equal(F.interpolate(x, [x.size - 1]), x[..., :-1])


def test_nearest_by_a_whole_factor_repeats_each_sample_equally():
    x = np.arange(3, dtype=np.float32)[None, None]
    assert np.array_equal(F.interpolate(x, scale_factor=41), x.repeat(41, 2))
    assert np.array_equal(F.interpolate(x, [123]), x.repeat(41, 2))
