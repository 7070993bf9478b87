"""Export with symbolic sizes other than the batch, which the audit of each op covers already."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops.nn import functional as F
from tests.helpers import assert_close, exported, normal, with_gradients


def test_symbolic_sizes_that_may_differ_do_not_broadcast():
    with pytest.raises(ValueError, match="add: cannot broadcast"):
        exported(jaxops.add, ("a", "float32"), ("b", "float32"))


def test_empty_shapes_are_exported_statically():
    assert_close(
        exported(lambda x: jaxops.mean(x, 1), ("b, 0", "float32"))(jnp.ones((2, 0))), [np.nan] * 2
    )


@pytest.mark.parametrize(
    "function",
    [
        lambda x: jaxops.cumprod(x, 3),
        lambda x: jaxops.logcumsumexp(x, 2),
        lambda x: jaxops.sort(x, 2),
        lambda x: jaxops.strided_slice(x, [3], [-1], [-(2**31)], [-2]),
        lambda x: (
            jaxops.roll(x, 3, 2) * jaxops.arange(x.shape[3], dtype="float32")[None, None, None]
        ),
        lambda x: x * jaxops.arange(1.0, x.shape[3] + 1)[None, None, None],
        lambda x: F.log_softmax(x),
        lambda x: F.layer_norm(x, x.shape[2:]),
        lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
        lambda x: F.interpolate(x, [3, 9], mode="bilinear", antialias=True),
        lambda x: F.adaptive_avg_pool2d(x, 2),
        lambda x: F.max_pool2d(x, 3, 2, "SAME"),
        lambda x: F.avg_pool2d(x, 3, 2, 1),
        lambda x: F.conv2d(x, normal(1, 2, 3, 3), padding=1),
        lambda x: F.unfold(x, 3, 1, 1),
        lambda x: F.grid_sample(x, normal(1, 2, 3, 2)),
    ],
)
@pytest.mark.sampled
def test_symbolic_lengths_and_image_sizes_give_what_static_ones_do(function):
    step, x = with_gradients(function), normal(1, 2, 7, 6)
    got = exported(step, ("1, 2, h, w", "float32"))(x)
    jax.tree.map(lambda *pair: assert_close(*pair, 1e-4, 1e-5), got, jax.jit(step)(x))
