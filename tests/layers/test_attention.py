"""Masks, dropout, size and transformations of attention."""

import functools
import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from scipy import special

import jaxops
from jaxops._core.records import Call
from jaxops.nn.functional import scaled_dot_product_attention as attend
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    chosen,
    exported,
    grad_of_sum,
    lowered,
    megabytes,
    mesh_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    run_checks,
    spec,
    split,
    with_gradients,
)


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


causal = functools.partial(attend, is_causal=True)


@pytest.mark.sampled
@pytest.mark.parametrize("platform", ["cpu", "cuda"])
@pytest.mark.parametrize("dropout", [0, 0.1])
def test_no_array_holds_all_scores(platform, dropout):
    length = 16_384
    x, mask = spec(1, length, 2, 64), spec(length, dtype=bool)
    both = with_gradients(
        functools.partial(causal, dropout_p=dropout, dropout_key=jax.random.key(0))
    )
    with jaxops.use_implementation("xla"):
        text = lowered(both, x, x, x, mask, platform=platform)
    shapes = set(re.findall(r"tensor<((?:\d+x)+)", text))
    assert max(math.prod(map(int, shape.split("x")[:-1])) for shape in shapes) <= length**2 // 4


@needs_kernels
def test_few_queries_and_tiny_heads_are_left_to_xla():
    def taken(batch, queries, keys):
        return chosen(attend, spec(batch, queries, 8, 64), *[spec(batch, keys, 2, 64)] * 2)

    assert "attend.native" in taken(1, 16, 4096)
    assert "attend.native" not in taken(1, 1, 4096) | taken(10_000, 4, 4)


def _plain(q, k, mask):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / math.sqrt(q.shape[-1])
    return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores + mask), k)


def _slopes(function, axes):
    """Each item's gradient by its queries, and a loss on those, as for a differential equation."""
    slopes = jax.vmap(jax.grad(lambda *args: jnp.sin(function(*args)).sum()), axes)
    return slopes, lambda *args: jnp.square(slopes(*args)).sum()


def test_mapped_queries_share_the_keys_and_their_gradient():
    def loss(q, k, v):
        return jnp.square(jax.vmap(attend, (0, None, None))(q, k, v)).sum()

    keys = spec(1024, 8, 64)  # 2 MB.
    assert megabytes(jax.grad(loss, (0, 1, 2)), spec(256, 4, 8, 64), keys, keys) < 200

    first = jax.grad(lambda q, k: loss(q, k, k), (0, 1))
    slopes, of_slopes = _slopes(lambda q, k: attend(q, k, k), (0, None))
    arrays = spec(256, 32, 8, 64), keys  # A copy of the keys for each item is 537 MB.
    for program in (first, slopes, jax.grad(of_slopes, 1)):
        assert megabytes(program, *arrays) < 300


@pytest.mark.parametrize(
    ("axes", "mask_shape"),
    [
        ((0, None, None), (1, 1, 1, 96)),
        ((0, None, None), (2, 1, 3, 96)),
        ((0, None, 0), (40, 2, 1, 1, 96)),
        ((None, None, 0), (40, 1, 4, 3, 96)),
    ],
)
@pytest.mark.usefixtures("either_choice")
def test_items_that_share_keys_give_what_plain_jax_gives(axes, mask_shape):
    q = normal(*((40,) if axes[0] == 0 else ()), 2, 3, 4, 16)
    arrays = q, normal(2, 96, 4, 16, seed=1), normal(*mask_shape, seed=2)

    def results(function, *arrays):
        mapped, (slopes, of_slopes) = jax.vmap(function, axes), _slopes(function, axes)
        first = jax.grad(lambda *args: jnp.sin(mapped(*args)).sum(), (0, 1, 2))
        second = jax.grad(of_slopes, (0, 1))
        return [each(*arrays) for each in (mapped, first, slopes, second)]

    got = jax.jit(functools.partial(results, lambda q, k, mask: attend(q, k, k, mask)))(*arrays)
    with jax.enable_x64():
        want = jax.jit(functools.partial(results, _plain))(*map(np.float64, arrays))
    for ours, plain in zip(*map(jax.tree.leaves, (got, want)), strict=True):
        assert_close(ours, np.asarray(plain), rtol=1e-4, atol=1e-5 * abs(np.asarray(plain)).max())


def test_dropout_of_items_that_share_keys_holds_few_scores():
    def of_item(k, q, key):
        return attend(q, k, k, dropout_p=0.1, dropout_key=key)

    def total(k, q, keys):
        return jnp.square(jax.vmap(of_item, (None, 0, 0))(k, q, keys)).sum()

    keys = jax.random.split(jax.random.key(0), 1024)
    gradient = jax.value_and_grad(total, (0, 1))
    assert megabytes(gradient, spec(4096, 8, 64), spec(1024, 4, 8, 64), keys) < 250  # Scores: 537.

    def in_turn(k, q, keys):
        return jnp.square(jax.lax.map(lambda item: of_item(k, *item), (q, keys))).sum()

    arrays = normal(4096, 8, 2), normal(37, 4, 8, 2, seed=1), keys[:37]
    got, want = (jax.jit(jax.value_and_grad(f, (0, 1)))(*arrays) for f in (total, in_turn))
    for ours, expected in zip(*map(jax.tree.leaves, (got, want)), strict=True):
        assert_close(ours, np.asarray(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_mapped_gradients_drop_the_weights_that_the_values_do(generator):
    def total(v, k, q, key):
        return (attend(q, k, v, dropout_p=0.5, dropout_key=key) * q).sum()

    keys = jax.random.split(jax.random.key(0, impl=generator), 64)
    arrays = normal(2048, 8, 4), normal(2048, 8, 4, seed=1), normal(64, 4, 8, 4, seed=2), keys
    mapped = functools.partial(jax.vmap, in_axes=(None, None, 0, 0))
    of_sum = jax.value_and_grad(lambda *args: mapped(total)(*args).sum())
    for program in (of_sum, mapped(jax.value_and_grad(total))):
        value, gradient = jax.jit(program)(*arrays)
        # The total is linear in the values.
        assert_close(np.sum(value), (np.float64(gradient) * arrays[0]).sum(), rtol=1e-4)


@pytest.mark.exhaustive
@pytest.mark.usefixtures("either_choice")
def test_mapped_narrow_heads_run_in_chunks():
    def gradients(function):
        return jax.vmap(jax.grad(lambda q, k: jnp.sin(function(q, k)).sum(), (0, 1)))

    ours = gradients(lambda q, k: attend(q, k, k))
    assert megabytes(ours, spec(512, 1, 32, 16, 2), spec(512, 1, 512, 16, 2)) < 400  # Scores: 537.
    q, k = normal(35, 1, 32, 16, 2), normal(35, 1, 512, 16, 2, seed=1)
    with jax.enable_x64():
        want = jax.jit(gradients(lambda q, k: _plain(q, k, 0)))(np.float64(q), np.float64(k))
    for got, expected in zip(jax.jit(ours)(q, k), want, strict=True):
        assert_close(got, np.asarray(expected), rtol=1e-4, atol=1e-5)


def test_a_jacobian_of_few_queries_with_large_equal_scores():
    q, k = normal(1, 3, 1, 200) * 1e4, np.tile(normal(1, 1, 1, 200, seed=1) * 1e4, (1, 256, 1, 1))
    v = normal(1, 256, 1, 200, seed=2)
    q[..., 0], k[..., 0] = 0, v[..., 0]
    jacobian = jax.jit(jax.jacrev(attend))(q, k, v)
    assert_close(jacobian[(0,) * 8], np.float64(v[..., 0]).var() / math.sqrt(200), rtol=1e-4)


def test_shared_keys_outside_a_vmap_that_cannot_be_merged():
    q, k, v = normal(40, 1, 2, 4, 16), normal(3, 1, 96, 4, 16, seed=1), normal(1, 96, 4, 16, seed=2)

    def plain(q, k, v):
        weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 4)
        return jnp.einsum("bhqk,bkhd->bqhd", weights, v)

    def gradients(function, *arrays):
        pairs = jax.vmap(jax.vmap(function, (None, 0, None)), (0, None, None))
        return jax.jit(jax.grad(lambda *args: jnp.sin(pairs(*args)).sum(), (0, 1, 2)))(*arrays)

    with jax.enable_x64():
        want = list(map(np.asarray, gradients(plain, *map(np.float64, (q, k, v)))))
    for ours, expected in zip(gradients(attend, q, k, v), want, strict=True):
        assert_close(ours, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.exhaustive
def test_an_export_with_symbolic_sizes_has_the_same_draws():
    def both(q, k):
        options = {"dropout_p": 0.5, "dropout_key": jax.random.key(0)}
        return with_gradients(lambda q, k: causal(q, k, k, **options))(q, k)

    program = exported(both, ("b, t, 4, 3", np.float32), ("b, s, 2, 3", np.float32))
    q, k = normal(2, 70, 4, 3), normal(2, 9, 2, 3, seed=1)
    for got, want in zip(*map(jax.tree.leaves, (program(q, k), jax.jit(both)(q, k))), strict=True):
        assert_close(got, want, atol=1e-4)


@pytest.mark.exhaustive
@on("tiles")
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit, AxisType.Manual])
def test_blocks_do_not_gather_a_sharded_batch(kind):
    args = *(normal(4, 7, 2, 3, seed=seed) for seed in range(3)), normal(4, 1, 7, 7) > -1
    both = with_gradients(causal)
    want = jax.jit(both)(*args)
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit if kind == AxisType.Manual else kind)):
        both = jax.shard_map(both, out_specs=jax.P("d")) if kind == AxisType.Manual else both
        args = [split(mesh, x) for x in args]
        assert_gathers_nothing(both, *args)
        got = jax.jit(both)(*args)
    assert_close(jax.tree.leaves(got), jax.tree.leaves(want), atol=1e-5)


@pytest.mark.exhaustive
@on("tiles")
def test_second_derivatives_over_several_blocks():
    call = Call(*(normal(1, 4, 1, 2, seed=seed) for seed in range(3)), normal(4, 4))
    run_checks(causal, None, call, "hessian")
