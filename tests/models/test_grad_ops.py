"""A program's own `paddle.grad` agrees with JAX's, in every mode, and is differentiable."""

import jax
import jax.numpy as jnp
import pytest

from tests.helpers import assert_close
from tests.models.saved import load


@pytest.mark.parametrize(
    ("name", "frozen"),
    [
        ("modes", []),
        ("modes", ["/Dropout/"]),
        ("modes", ["/BatchNorm1D/"]),
        ("recurrent", []),
        ("image", []),
    ],
)
def test_training_has_the_same_draws_and_statistics_both_ways(name, frozen):
    model, answers = load(f"grad_ops_{name}")
    options = {"key": jax.random.key(0), "return_buffers": False, "frozen": frozen}

    def loss(x):
        y, by_x, *_ = model.apply(model.params, x, training=True, **options)
        return jnp.sin(y).sum(), by_x

    want, got = jax.jit(jax.grad(loss, has_aux=True))(answers["input 0"])
    assert_close(got, want, rtol=0, atol=1e-5)
    assert abs(got - answers["output 1"]).max() > 1e-3


@pytest.mark.parametrize(
    "name", ["modes", "spectral", pytest.param("recurrent", marks=pytest.mark.exhaustive)]
)
def test_second_derivatives(name):
    model, answers = load(f"grad_ops_{name}")
    by_jax = jax.grad(lambda x: jnp.sin(model(x)[0]).sum())

    def both(x):
        return [
            jax.grad(lambda x, f=f: (f(x) ** 2).sum())(x) for f in (lambda x: model(x)[1], by_jax)
        ]

    got, want = jax.jit(both)(answers["input 0"])
    assert_close(got, want, rtol=0, atol=1e-4 * abs(want).max())
