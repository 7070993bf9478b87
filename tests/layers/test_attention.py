"""Masks, dropout and size in attention."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jaxops.nn.functional import scaled_dot_product_attention as attend
from tests.helpers import assert_close, grad_of_sum, megabytes, nan, normal, run, spec


def test_padding_may_hold_nan():
    q, k, v = (normal(1, 3, 2, 4, seed=seed) for seed in range(3))
    want = attend(q[:, :2], k[:, :2], v[:, :2])
    q[:, 2] = k[:, 2] = v[:, 2] = nan
    is_real = np.arange(3) < 2
    for mask in (is_real & is_real[:, None], np.where(is_real & is_real[:, None], 0, -np.inf)):
        assert_close(
            attend(q, k, v, mask), np.pad(want, [(0, 0), (0, 1), (0, 0), (0, 0)]), atol=1e-6
        )
        gradients = np.array(grad_of_sum(attend, q, k, v, mask, argnums=(0, 1, 2)))
        assert np.isfinite(gradients).all()
        assert not gradients[:, :, 2].any()


def test_dropout_drops_weights_and_scales_the_rest():
    zeros, values = np.zeros((64, 1, 1), np.float32), np.eye(64, dtype=np.float32)[:, None]
    drop = jax.jit(lambda key: attend(zeros, zeros, values, dropout_p=0.25, dropout_key=key))
    weights = np.asarray(drop(jax.random.key(0)))
    assert_close(np.unique(weights), [0, 1 / 48])
    assert 0.22 < (weights == 0).mean() < 0.28
    assert (weights != drop(jax.random.key(1))).any()
    assert_close(
        attend(zeros, zeros, values, dropout_p=0.25, training=False), np.full((64, 1, 64), 1 / 64)
    )


def test_causal_grouped_heads_at_a_real_size():
    q, k, v = normal(2, 100, 4, 16), normal(2, 100, 2, 16, seed=1), normal(2, 100, 2, 16, seed=2)
    scores = np.einsum("bqhd,bkhd->bhqk", q * 1.37, k.repeat(2, 2), dtype=float) / 4
    weights = special.softmax(np.where(np.tri(100), scores, -np.inf), -1)
    got = run(lambda q, k, v: attend(q * 1.37, k, v, is_causal=True), q, k, v)
    assert_close(got, np.einsum("bhqk,bkhd->bqhd", weights, v.repeat(2, 2)), atol=1e-5)


def test_a_scan_with_a_changing_mask_saves_no_keys_for_each_step():
    def decode(k, v, h):
        def step(h, length):
            mask = (jnp.arange(1024) < length)[None, None]
            return attend(h, k, v, mask), None

        return jax.lax.scan(step, h, jnp.arange(1, 101))[0].sum()

    keys = spec(1024, 8, 64)  # 2 MB.
    assert megabytes(jax.grad(decode, (0, 1, 2)), keys, keys, spec(1, 8, 64)) < 40
