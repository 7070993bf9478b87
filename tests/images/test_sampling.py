"""Every implementation of `grid_sample`, against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from jaxops._core.records import Call, between, floats
from jaxops._ops.images.blending import blend
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    chosen,
    f32,
    grad_of_sum,
    inf,
    megabytes,
    names_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    run_checks,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled

on_every_implementation = on(*names_of(blend))
MODES = {"zeros": "grid-constant", "border": "nearest", "reflection": "mirror"}


def by_scipy(x, grid, padding_mode="zeros"):
    positions = np.moveaxis((grid[..., ::-1] + 1.0) / 2 * (np.array(x.shape[2:]) - 1), -1, 1)
    return np.array(
        [
            [
                ndimage.map_coordinates(channel, at, float, 1, MODES[padding_mode])
                for channel in image
            ]
            for image, at in zip(x, positions, strict=True)
        ]
    )


@on_every_implementation
@pytest.mark.parametrize(
    ("shape", "points", "padding"),
    [
        ((2, 7, 19, 23), (50, 90), "zeros"),
        ((1, 2, 19, 23), (9, 5), "reflection"),
        ((2, 5, 4, 6, 5), (3, 8, 7), "border"),
    ],
    ids=str,
)
def test_values_and_gradients(shape, points, padding):
    x, grid = normal(*shape), normal(shape[0], *points, len(points), seed=1)
    sample = with_gradients(lambda x, grid: F.grid_sample(x * 1.37, grid, padding_mode=padding))
    y, (dx, d_grid) = run(sample, x, grid)
    x, grid = 1.37 * x.astype(float), grid.astype(float)
    want = by_scipy(x, grid, padding)
    assert_close(y, want, atol=1e-4)
    step = normal(*shape, seed=2, dtype=float)
    assert_close(np.vdot(dx, step), 1.37 * np.vdot(want, by_scipy(step, grid, padding)), 1e-4)
    for axis, step in enumerate(1e-7 * np.eye(len(points))):
        change = by_scipy(x, grid + step, padding) - by_scipy(x, grid - step, padding)
        assert_close(d_grid[..., axis], (want * change).sum(1) / 2e-7, 1e-3, 1e-2)


@pytest.mark.exhaustive
@on_every_implementation
def test_transformations():
    call = Call(floats(2, 2, 3, 4), between(-1.2, 1.2, 2, 2, 3, 2))
    run_checks(F.grid_sample, by_scipy, call, "vmap", "hessian", "transpose")


@on_every_implementation
@pytest.mark.parametrize("mode", ["bilinear", "nearest"])
def test_huge_and_non_finite_points(mode):
    x, grid = f32([[[[nan, 1], [2, 3]]]]), f32([[[[inf, 1], [-3e38, 9], [nan, 1], [1, 1]]]])
    assert_close(F.grid_sample(x, grid, mode)[0, 0, 0], [0, 0, nan, 3])


def test_many_points_on_one_pixel():
    grid = np.zeros((1, 1000, 1000, 2), np.float32)
    gradient = grad_of_sum(lambda x, grid: F.grid_sample(x, grid) * 0.1, f32([[[[1]]]]), grid)
    assert_close(gradient.item(), 1e5, 1e-4)


@needs_kernels
def test_vmap_uses_the_kernel():
    step = with_gradients(jax.vmap(F.grid_sample))
    assert chosen(step, spec(2, 4, 32, 64, 64), spec(2, 4, 64, 64, 2)) == {"blend.native"}


@on_every_implementation
def test_a_half_precision_image_that_is_read_at_few_points():
    x, grid = normal(2, 3, 17, 19, dtype=jnp.bfloat16), normal(2, 1, 5, 2, seed=1) / 2
    result, pullback = jax.vjp(jax.jit(F.grid_sample), x, grid)
    dx, d_grid = pullback(jnp.ones_like(result))
    assert result.dtype == dx.dtype == x.dtype
    wide, grid = np.float64(x), np.float64(grid)
    assert_close(result, by_scipy(wide, grid), rtol=2**-8)
    pixels = np.eye(17 * 19).reshape(1, -1, 17, 19).repeat(2, 0)
    want = by_scipy(pixels, grid).sum((2, 3)).reshape(2, 1, 17, 19).repeat(3, 1)
    assert_close(dx, want, rtol=2**-8, atol=1e-5)
    moved = by_scipy(wide, grid + np.array([1e-7, 0])) - by_scipy(wide, grid)
    assert_close(d_grid[..., 0], moved.sum(1) / 1e-7, rtol=1e-4)


def test_few_points_widen_no_half_precision_image():
    def loss(grids, x):
        return jax.vmap(F.grid_sample, (None, 0))(x, grids).astype(np.float32).sum()

    x = spec(4, 32, 256, 256, dtype=jnp.bfloat16)  # 17 MB.
    assert megabytes(jax.value_and_grad(loss), spec(2, 4, 1, 64, 2), x) < 2
