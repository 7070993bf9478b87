"""`gradient_rule` in both modes, at higher orders, and with a faulty backward rule."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._core.rules import gradient_rule
from tests.helpers import assert_close

X = np.float32([1, 2])


# The rule claims that the derivative of x**2 is 3 x**2, so it shows whether it was used.
@gradient_rule(lambda g, out, x, n: (3 * out[0] * g[0], None))
def square_and_count(x, n):
    return x * x, n + 1


def square(x):
    return square_and_count(x, jnp.int32(0))[0]


@pytest.mark.parametrize("derivative", [jax.jacrev, jax.jacfwd])
def test_rule_serves_both_modes(derivative):
    assert_close(derivative(square)(X), np.diag([3, 12]))


@pytest.mark.parametrize("outer", [jax.jacrev, jax.jacfwd])
@pytest.mark.parametrize("inner", [jax.jacrev, jax.jacfwd])
def test_higher_orders_use_the_rule(outer, inner):
    assert_close(outer(inner(square))(2.0), 3 * 3 * 4)


@pytest.mark.parametrize("outer", [jax.jacrev, jax.jacfwd])
def test_higher_orders_use_the_rule_inside_a_scan(outer):
    def scanned(function):
        return lambda x: jax.lax.scan(lambda x, _: (function(x), None), x, length=2)[0]

    # By the rule, the outputs s = 4 and t = 16 give the derivative (3 s)(3 t), where s' = 3 s and
    # t' = 3 t s'.
    assert_close(outer(jax.grad(scanned(square)))(2.0), 9 * (12 * 16 + 4 * 48 * 12))
    scaled = scanned(lambda x: x * jaxops.linalg.vector_norm(x))
    assert_close(outer(jax.grad(lambda x: scaled(x).sum()))(jnp.zeros(2)), np.zeros((2, 2)))


def test_linearize_and_transpose():
    _, linear = jax.linearize(square, X)
    assert_close(linear(X), [3, 24])
    assert_close(jax.linear_transpose(linear, X)(X)[0], [3, 24])
    assert_close(jax.grad(lambda t: jax.vmap(linear)(t).sum())(np.ones((3, 2))), [[3, 12]] * 3)


def test_backward_rule_need_not_be_transposable_for_reverse_mode():
    def backward(g, _, x):
        return (jax.lax.while_loop(lambda v: v < 100, lambda v: 2 * v, g),)

    assert jax.grad(gradient_rule(backward)(lambda x: x))(1.0) == 128


@pytest.mark.parametrize("corrupt", [lambda g: g.astype(jnp.float16), lambda g: g[:1]])
def test_gradient_of_the_wrong_dtype_or_shape_is_caught(corrupt):
    @gradient_rule(lambda g, _, x: (corrupt(g),))
    def broken(x):
        return x

    with pytest.raises(AssertionError, match="the gradient rule of broken gave"):
        jax.grad(lambda x: broken(x).sum())(X)


def test_ops_work_with_jit_disabled():
    with jax.disable_jit():
        assert_close(jax.jvp(lambda x: jaxops.tile(x, [2]), (X,), (X,))[1], [1, 2, 1, 2])
        assert_close(jax.grad(jaxops.mean)(X), [0.5, 0.5])


def test_a_rule_keeps_the_settings_of_a_block_that_has_ended():
    @gradient_rule(
        lambda g, _, x, index: (g * jaxops.gather(jnp.int32([5, 7]), index).astype(g.dtype), None)
    )
    def identity(x, index):
        return x

    @jax.jit
    def total(x, index):
        with jaxops.check_indices(False):  # A bad index then reads 0, not the highest integer.
            return identity(x, index).sum()

    assert_close(jax.grad(total)(X, np.int32([1, 2])), [7, 0])
