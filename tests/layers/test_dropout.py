"""What dropout draws, and when it needs a key."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, inf, nan


def test_the_share_that_is_dropped_is_p_in_every_dtype():
    """Drawn in bfloat16, the probability 0.999 would be 1."""

    def masks(key):
        return [F.dropout(jnp.ones(100_000, t), 0.001, key=key) == 0 for t in (float, "bfloat16")]

    single, half = jax.jit(masks)(jax.random.key(0))
    with jax.enable_x64(True):
        double = np.asarray(jax.jit(masks)(jax.random.PRNGKey(0))[0])
    assert 70 < np.sum(np.asarray(single)) < 130
    np.testing.assert_array_equal(single, half)
    np.testing.assert_array_equal(single, double)


def test_whole_slices_are_dropped_and_alike_in_both_formats():
    @jax.jit
    def drop(key):
        x = jnp.ones((6, 5, 4, 3))
        last = F.dropout2d(x.transpose(0, 2, 3, 1), data_format="NHWC", key=key)
        return F.dropout(x, axis=-2, key=key), F.dropout2d(x, key=key), last

    rows, first, last = map(np.asarray, drop(jax.random.key(0)))
    assert set(rows.mean((0, 1, 3))) == set(first.mean((2, 3)).ravel()) == {0, 2}
    assert len(np.unique(first, axis=0)) > 1
    assert_close(last, first.transpose(0, 2, 3, 1))


def test_a_call_that_draws_nothing_needs_no_key():
    x = f32([2, nan, inf])
    assert_close(F.dropout(x, 0), x)
    assert_close(F.dropout(x, training=False), x)
    assert_close(F.dropout(x, 0.25, training=False, mode="downscale_in_infer"), [1.5, nan, inf])
    y, tangent = jax.jit(lambda x: jax.jvp(lambda x: F.dropout(x, 1), [x], [x]))(x)
    assert_close([y, tangent], np.zeros((2, 3)))


def test_a_traced_rate():
    x, key = np.ones(64, np.float32), jax.random.key(1)

    def drop(p):
        y, pullback = jax.vjp(lambda x, p: F.dropout(x, p, key=key), x, p)
        return y, *pullback(x), F.dropout(x, p, training=False, mode="downscale_in_infer")

    y, by_x, by_p, scaled = map(np.asarray, jax.jit(jax.vmap(drop))(f32([0, 0.25, 1, 1.5, -1])))
    assert_close(y, [x, F.dropout(x, 0.25, key=key), 0 * x, nan * x, nan * x])
    assert_close(by_x[:3], y[:3])
    assert not by_p.any()
    assert_close(scaled[:, 0], [1, 0.75, 0, nan, nan])
    with pytest.raises(ValueError, match="Pass key="):
        jax.jit(F.dropout)(x, 0.0)


def test_a_key_in_the_place_of_the_rate_is_refused():
    with pytest.raises(TypeError, match="dropout: p must be"):
        F.dropout(jnp.ones(3), jax.random.key(0))
