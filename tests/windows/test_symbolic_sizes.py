"""Convolutions and pools export with a symbolic height and width."""

import jax
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from jaxops.nn import functional as F
from tests.helpers import assert_close, in_ci

FILTERS = np.random.default_rng(0).standard_normal((3, 2, 3, 3), np.float32)


def windows(x, kernel, stride):
    return sliding_window_view(x, (kernel, kernel), (2, 3))[:, :, ::stride, ::stride]


def convolved(x, stride):
    return np.einsum("nchwij,ocij->nohw", windows(x, 3, stride), FILTERS)


def with_a_last_window(x):
    """The sizes are odd, so one more row and column complete a window of 2."""
    return windows(np.pad(x, [(0, 0), (0, 0), (0, 1), (0, 1)], constant_values=np.nan), 2, 2)


OPS = {
    "conv": (lambda x: F.conv2d(x, FILTERS), lambda x: convolved(x, 1)),
    "strided conv": (lambda x: F.conv2d(x, FILTERS, stride=2), lambda x: convolved(x, 2)),
    "max": (lambda x: F.max_pool2d(x, 2), lambda x: windows(x, 2, 2).max((4, 5))),
    "mean": (lambda x: F.avg_pool2d(x, 3, 2), lambda x: windows(x, 3, 2).mean((4, 5))),
    "ceil max": (
        lambda x: F.max_pool2d(x, 2, ceil_mode=True),
        lambda x: np.nanmax(with_a_last_window(x), (4, 5)),
    ),
    "ceil mean": (
        lambda x: F.avg_pool2d(x, 2, ceil_mode=True),
        lambda x: np.nanmean(with_a_last_window(x), (4, 5)),
    ),
    "conv of max": (
        lambda x: F.conv2d(F.max_pool2d(x, 2), FILTERS),
        lambda x: convolved(windows(x, 2, 2).max((4, 5)), 1),
    ),
}


def exported(function, sizes="h, w"):
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape(f"1, 2, {sizes}"), np.float32)
    return jax.export.export(jax.jit(function))(images).call


@pytest.mark.parametrize("name", ["conv of max", *map(in_ci, list(OPS)[:-1])])
def test_values(name):
    op, reference = OPS[name]
    x = np.random.default_rng(1).standard_normal((1, 2, 7, 9), np.float32)
    assert_close(exported(op)(x), reference(x.astype(float)), atol=1e-5)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", OPS)
def test_gradients(name):
    op, reference = OPS[name]
    x, direction = np.random.default_rng(1).standard_normal((2, 1, 2, 7, 9), np.float32)
    # As in `lax.conv`, a gradient must know how many pixels the last window leaves over.
    gradient = exported(jax.grad(lambda x: (op(x) ** 2).sum()), "2*h + 5, 2*w + 5")(x)
    up, down = ((reference(x + h * direction.astype(float)) ** 2).sum() for h in (1e-6, -1e-6))
    assert np.vdot(gradient, direction) == pytest.approx((up - down) / 2e-6, rel=1e-4)
