"""Every implementation of attention, against NumPy in float64.

The kernel's blocks have 96 queries and 256 keys. Those of XLA have 3 queries in these tests.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._ops.layers import attention_steps
from jaxops.nn.functional import scaled_dot_product_attention as attend
from tests.helpers import (
    assert_close,
    f32,
    in_ci,
    inf,
    kernel_calls,
    loops_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
)

everywhere = on(*loops_of(attention_steps.attend))


def operands(queries, keys, *, batch=2, heads=4, groups=2, width=5, value_width=19):
    """A cotangent, and queries, keys and values."""
    shapes = [(queries, heads, value_width), (queries, heads, width)]
    shapes += [(keys, groups, width), (keys, groups, value_width)]
    return [normal(batch, *shape, seed=seed) for seed, shape in enumerate(shapes)]


def with_pullback(function):
    def both(g, q, k, v, *rest):
        y, pullback = jax.vjp(lambda *varied: function(*varied, *rest), q, k, v)
        return y, *pullback(g)

    return both


def in_float64(g, q, k, v, mask=None, is_causal=False, kept=1):
    """The result, and the gradients of the queries, the keys, the values and the scores."""
    share, scale = q.shape[2] // k.shape[2], q.shape[3] ** -0.5
    g, q, k, v = (np.asarray(x, float).swapaxes(1, 2) for x in (g, q, k, v))
    k, v = k.repeat(share, 1), v.repeat(share, 1)
    scores = q @ k.mT * scale
    if mask is not None:
        scores += np.where(mask, 0, -inf) if mask.dtype == bool else mask
    if is_causal:
        scores = np.where(np.tri(*scores.shape[2:]), scores, -inf)
    weights = np.exp(scores - scores.max(3, keepdims=True, initial=-1e300))
    weights /= np.maximum(weights.sum(3, keepdims=True), 1)
    d_weights = g @ v.mT * kept
    d_scores = weights * (d_weights - (weights * d_weights).sum(3, keepdims=True))
    shared = d_scores.mT @ q * scale, (weights * kept).mT @ g
    shared = (x.reshape(len(x), -1, share, *x.shape[2:]).sum(2) for x in shared)
    results = (weights * kept) @ v, d_scores @ k * scale, *shared
    return *(x.swapaxes(1, 2) for x in results), d_scores


def assert_all_close(got, want, tolerance=1e-5):
    for a, b in zip(got, want, strict=True):
        assert_close(a, b, 0, tolerance * max(np.abs(b).max(), 1))


def mask_of(kind, shape):
    """A third of it hides. If it has rows, the second hides all."""
    values = normal(*shape, seed=9)
    is_visible = (values > -0.4) | (values.size <= 8)
    is_visible[:, :, 1:2] = False
    return is_visible if kind is bool else np.where(is_visible, values, -inf).astype(kind)


@pytest.mark.sampled
@everywhere
@pytest.mark.parametrize(
    ("queries", "keys", "is_causal", "kind", "mask_shape", "sizes"),
    [
        (101, 270, False, None, None, {"width": 67, "value_width": 65}),
        (101, 270, True, bool, (2, 1, 1, 270), {"groups": 1}),
        (290, 260, True, np.float32, (1, 4, 290, 260), {"groups": 4, "value_width": 1}),
        (101, 17, False, bool, (2, 4, 101, 1), {"width": 1}),
        (7, 513, False, np.float32, (2, 1, 7, 513), {"width": 16, "value_width": 32}),
        (1, 33, False, np.float32, (1, 4, 1, 1), {}),
    ],
)
def test_values_and_gradients(queries, keys, is_causal, kind, mask_shape, sizes):
    args = *operands(queries, keys, **sizes), kind and mask_of(kind, mask_shape)
    got = jax.jit(with_pullback(functools.partial(attend, is_causal=is_causal)))(*args)
    assert_all_close(got, in_float64(*args, is_causal)[:4])


@needs_kernels
def test_computed_operands_at_a_size_that_takes_the_kernels():
    g, q, k, v = operands(200, 300)
    both = with_pullback(lambda q, k, v: attend(q * 1.37, k, v, is_causal=True))
    assert kernel_calls(both, g, q, k, v) == {"attend": 1, "attend_vjp": 1}
    y, dq, dk, dv, _ = in_float64(g, q * 1.37, k, v, is_causal=True)
    assert_all_close(run(both, g, q, k, v), (y, dq * 1.37, dk, dv))


@everywhere
def test_a_query_does_not_see_later_values():
    zeros = np.zeros((4, 1, 1), np.float32)
    values = f32([[2, 4, inf, nan], [2, inf, inf, -inf], [-inf, 1, nan, 1]]).T[:, None]
    want = [[2, 3, inf, nan], [2, inf, inf, nan], [-inf, -inf, nan, nan]]
    assert_close(attend(zeros, zeros, values, is_causal=True)[:, 0].T, want)


@pytest.mark.sampled
@everywhere
@pytest.mark.parametrize("kind", [bool, np.float32])
def test_a_packed_sequence_does_not_see_another(kind):
    arrays = operands(101, 101, batch=1)
    is_own = (np.arange(101) < 40) | (np.arange(101) > 97)
    mask = is_own == is_own[:, None]
    mask = mask if kind is bool else f32(np.where(mask, 0, -inf))
    want = in_float64(*(x[:, is_own] for x in arrays), is_causal=True)[:4]
    both = jax.jit(with_pullback(functools.partial(attend, is_causal=True)))
    for spoiled in ([0], [1], [2], [3], [0, 1, 2, 3]):
        for fill in (nan, inf, -3e38):
            args = [x.copy() for x in arrays]
            for i in spoiled:
                args[i][:, ~is_own] = fill
            got = [np.asarray(x) for x in both(*args, mask)]
            assert_all_close([x[:, is_own] for x in got], want)
            assert fill == -3e38 or not np.isfinite(got[1][:, ~is_own]).any()


@pytest.mark.sampled
@everywhere
def test_a_bias_of_a_key_that_no_query_sees_may_be_nan():
    args, bias = operands(7, 9), f32([0] * 7 + [nan] * 2)
    got = jax.jit(with_pullback(functools.partial(attend, is_causal=True)))(*args, bias)
    assert_all_close(got, in_float64(*args, is_causal=True)[:4])


@pytest.mark.sampled
@everywhere
def test_huge_and_infinite_biases():
    g, q, k, v = operands(5, 300)
    bias, equivalent = np.zeros((2, 5, 300), np.float32)
    bias[0, :280], bias[1, 20:], bias[2], bias[3, [3, 290]] = -1e9, -3.4e38, -1e9, inf
    equivalent[0, :280] = equivalent[1, 20:] = equivalent[3] = -inf
    equivalent[3, [3, 290]] = 0
    # In these rows the bias swallows the scores, so the largest ones tie.
    plain = np.where(np.isin(np.arange(5), [2, 3])[:, None, None], 0, q)
    y, dq, dk, dv = jax.jit(with_pullback(attend))(g, q, k, v, bias)
    want = in_float64(g, plain, k, v, equivalent)
    assert_all_close((y, dq, dv), (want[0], want[1], want[3]))
    assert np.isfinite(dk).all()


@pytest.mark.sampled
@on("tiles", "blocks")
@pytest.mark.parametrize("shape", [(2, 4, 7, 5), (1, 4, 1, 5), (2, 1, 7, 1)], ids=str)
def test_the_gradient_of_a_mask(shape):
    (g, *args), mask = operands(7, 5), mask_of(np.float32, shape)
    got = jax.jit(jax.grad(lambda mask: jnp.vdot(g, attend(*args, mask, is_causal=True))))(mask)
    axes = tuple(axis for axis, size in enumerate(shape) if size == 1)
    assert_all_close([got], [in_float64(g, *args, mask, True)[4].sum(axes, keepdims=True)])


@pytest.mark.sampled
@on("tiles", "blocks")
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_dropout_has_the_same_draws_forward_and_backward(generator):
    g, q, k, v = operands(7, 5)
    key = jax.random.key(0, impl=generator)
    dropping = functools.partial(attend, dropout_p=0.5, dropout_key=key)
    eye = np.broadcast_to(np.eye(5, dtype=np.float32)[:, None], (2, 5, 2, 5))
    kept = 2 * (np.asarray(dropping(q, k, eye)).swapaxes(1, 2) != 0)
    assert len(np.unique(kept.swapaxes(0, 2).reshape(7, -1), axis=0)) == 7
    got = jax.jit(with_pullback(dropping))(g, q, k, v)
    assert_all_close(got, in_float64(g, q, k, v, kept=kept)[:4])


@pytest.mark.sampled
@on(*(each.name for each in attention_steps.attend.implementations))
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, np.float64])
def test_other_float_types(dtype):
    with jax.enable_x64(dtype == np.float64):
        args = [x.astype(dtype) for x in (*operands(101, 270), mask_of(float, (1, 1, 101, 270)))]
        got = jax.jit(with_pullback(attend))(*args)
    assert {x.dtype for x in got} == {np.dtype(dtype)}
    tolerance = 1e-13 if dtype == np.float64 else float(jnp.finfo(dtype).eps)
    assert_all_close(got, in_float64(*(x.astype(float) for x in args))[:4], tolerance)


@pytest.mark.sampled
@on("native", "tiles")
def test_float16_gradients_whose_intermediates_do_not_fit():
    g, q, k, v = operands(7, 9)
    args = [x.astype(np.float16) for x in (1e3 * g, q / 1e3, k / 1e3, 1e3 * v)]
    assert_all_close(jax.jit(with_pullback(attend))(*args), in_float64(*args)[:4], 1e-3)


@pytest.mark.exhaustive
@everywhere
@pytest.mark.parametrize(
    "axes", [(0, 0, 0, 0, 0), (0, 0, 0, 0, None), (0, 0, None, None, 0), (0, *[None] * 4)], ids=str
)
def test_mixes_of_mapped_and_shared_operands(axes):
    arrays = *operands(7, 9, batch=6), mask_of(bool, (6, 1, 7, 9))
    arrays = [x.reshape(3, 2, *x.shape[1:]) for x in arrays]
    pairs = list(zip(arrays, axes, strict=True))
    got = jax.jit(jax.vmap(with_pullback(attend), axes))(*(x if a == 0 else x[0] for x, a in pairs))
    for i in range(3):
        want = in_float64(*(x[i if axis == 0 else 0] for x, axis in pairs))
        assert_all_close([x[i] for x in got], want[:4])


@pytest.mark.parametrize("order", [1, in_ci(2)])
@on("tiles")  # Forward mode always runs on XLA.
def test_a_hidden_tangent_may_be_nan(order):
    g, *arrays = operands(7, 7, batch=1)
    is_own = np.arange(7) % 3 > 0
    function = functools.partial(attend, attn_mask=is_own == is_own[:, None], is_causal=True)
    if order == 2:
        function = functools.partial(with_pullback(function), g)
    tangents = [normal(*x.shape, seed=5 + i) for i, x in enumerate(arrays)]

    def moved(step):
        pairs = zip(arrays, tangents, strict=True)
        own = [(x.astype(float) + step * t.astype(float))[:, is_own] for x, t in pairs]
        return in_float64(g[:, is_own], *own, is_causal=True)[: 1 if order == 1 else 4]

    want = [(a - b) / 2e-6 for a, b in zip(moved(1e-6), moved(-1e-6), strict=True)]
    push = jax.jit(lambda *tangents: jax.tree.leaves(jax.jvp(function, arrays, list(tangents))[1]))
    for spoiled in range(3):
        for fill in (nan, inf):
            given = [t.copy() for t in tangents]
            given[spoiled][:, ~is_own] = fill
            got = [np.asarray(x) for x in push(*given)]
            assert_all_close([x[:, is_own] for x in got], want)
            assert not np.isfinite(got[0][:, -1]).any()
