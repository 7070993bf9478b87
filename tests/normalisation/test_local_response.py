"""Local response norm where its squares leave the range of the dtype."""

import jax
import numpy as np

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, nan


def test_huge_and_tiny_channels_do_not_affect_distant_ones():
    x = f32([3e30, 4e30, 0, 0, 3e-30, 4e-30, 0, 0, 0, nan]).reshape(1, -1, 1)

    def both(x):
        y, pullback = jax.vjp(lambda x: F.local_response_norm(x, 3, 3, 0.5, 0), x)
        return y.ravel(), pullback(f32([1, 0, 0, 0, 1, 0, 0, 1, 0, 0]).reshape(x.shape))[0].ravel()

    y, gradient = map(np.asarray, jax.jit(both)(x))
    assert_close(y, [0.6, 0.8, 0, 0, 0.6, 0.8, 0, 0, nan, nan])
    assert_close(gradient[:7], [0.128e-30, -0.096e-30, 0, 0, 0.128e30, -0.096e30, 0])
