"""Matrix norms and condition numbers of singular matrices, and at repeated singular values."""

import jax
import numpy as np
import pytest

from jaxops import linalg
from tests.helpers import assert_close, f32, inf, nan

pytestmark = pytest.mark.sampled

EYE = np.eye(2)


def with_gradient(function, a):
    return jax.jit(jax.vmap(jax.value_and_grad(function)))(f32(a))


@pytest.mark.parametrize(("p", "norm", "share"), [("nuc", 2, 1), (2, 1, 0.5)])
def test_norms_of_the_identity_and_at_low_rank(p, norm, share):
    a = [EYE, np.diag([3, 0]), 0 * EYE, np.diag([inf, 1]), np.diag([inf, nan])]
    values, gradients = with_gradient(lambda a: linalg.matrix_norm(a, p), a)
    assert_close(values, [norm, 3, 0, inf, nan])
    assert_close(gradients[:3], [share * EYE, np.diag([1, 0]), 0 * EYE])


@pytest.mark.parametrize(
    ("p", "regular", "singular"),
    [(2, 1, inf), (-2, 1, 0), ("nuc", 4, inf), ("fro", 2, inf), (1, 1, inf)],
)
def test_condition_of_singular_matrices_and_at_any_scale(p, regular, singular):
    a = [EYE, 3e38 * EYE, 2e-38 * EYE, np.diag([1, 0]), 0 * EYE, np.diag([nan, 1])]
    values, gradients = with_gradient(lambda a: linalg.cond(a, p), a)
    assert_close(values, [regular] * 3 + [singular] * 2 + [nan])
    assert_close(np.asarray(gradients)[[0, 3, 4]], np.zeros((3, 2, 2)), atol=1e-6)
