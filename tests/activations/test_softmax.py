"""Every implementation of the softmaxes."""

import jax
import numpy as np
import pytest
from scipy import special

from jaxops._steps.softmax import softmax
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    chosen,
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

on_every_implementation = on(*names_of(softmax))
TAIL = 2.0611536e-9  # exp(-20)


@on_every_implementation
def test_a_masked_row_is_zero_and_passes_no_gradient():
    x, weights = f32([[-inf, -inf], [0, -inf]]), f32([[1, 2], [1, 2]])
    assert_close(F.softmax(x), [[0, 0], [1, 0]])
    assert_close(F.log_softmax(x), x)
    assert_close(grad_of_sum(lambda x: F.softmax(x) * weights, x), np.zeros((2, 2)))
    assert_close(grad_of_sum(lambda x: F.log_softmax(x)[:, 0], x), np.zeros((2, 2)))


@on_every_implementation
def test_no_clamp_and_no_lost_precision():
    x = f32([[0, -100], [20, 0], [1e8, 1e8]])
    assert_close(F.log_softmax(x), [[0, -100], [-TAIL, -20], [-np.log(2)] * 2], atol=1e-37)
    for op in (F.softmax, F.log_softmax):
        assert_close(grad_of_sum(lambda x, op=op: op(x)[0], x[1]), [TAIL, -TAIL])


@on_every_implementation
@pytest.mark.parametrize("op", [F.softmax, F.log_softmax])
def test_infinity_wins_and_nan_poisons_its_own_row(op):
    x = np.zeros((4, 37), np.float32)
    x[0, 5], x[1, 0], x[2, 36], x[3, 3:5] = nan, nan, nan, inf
    x[1, 1:], x[2, 0] = -inf, inf
    y, (gradient,) = jax.jit(with_gradients(op))(x)
    assert np.isnan([y[:3], gradient[:3]]).all()
    assert_close(y[3] if op is F.softmax else np.exp(y[3]), (x[3] == inf) / 2)


@on_every_implementation
@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("shape", [(300, 3), (2, 40, 203)])
def test_against_scipy(shape, dtype, rtol):
    x, g = 9 * normal(*shape, dtype=dtype), normal(*shape, seed=1, dtype=dtype)
    logs = special.log_softmax(x.astype(np.longdouble), -1)
    p = np.exp(logs)

    def both(x, g):
        (y, y_vjp), (z, z_vjp) = jax.vjp(F.softmax, x), jax.vjp(jax.vmap(F.log_softmax), x)
        return y, z, *y_vjp(g), *z_vjp(g)

    with jax.enable_x64(dtype == np.float64):
        got = run(both, x, g)
    assert_close(got[0], p, rtol, 1e-37)
    assert_close(got[1], logs, rtol, 1e-18)
    assert_close(got[2], p * (g - (g * p).sum(-1, keepdims=True)), rtol, rtol / 10)
    assert_close(got[3], g - p * g.sum(-1, keepdims=True, dtype=float), rtol, rtol)


@on_every_implementation
def test_a_long_row():
    x = np.full(3_000_000, 0.1, np.float32)
    x[0] = 1
    assert_close(run(F.softmax, x)[:2], special.softmax(x.astype(float))[:2], 1e-4)


@needs_kernels
def test_rows_take_the_kernels():
    taken = chosen(with_gradients(F.softmax), spec(8, 128, 128))
    assert taken == {"softmax.native", "softmax_vjp.native"}
