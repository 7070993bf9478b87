"""Singular matrices, zero pivots, and higher derivatives of det."""

import itertools

import jax
import numpy as np
import pytest
import scipy.linalg

from jaxops import linalg
from tests.helpers import assert_close, normal

pytestmark = pytest.mark.sampled


def of_rank(rank, size, dtype):
    """A matrix of small whole numbers, so that its rank is exact."""
    left, right = (np.round(2 * normal(size, rank, seed=s, dtype=dtype)) for s in (2, 3))
    return left @ right.T


def minor_derivative(a, *indices):
    """A derivative of det by the entries at `indices`: det with those rows made unit vectors."""
    if len({row for row, _ in indices}) < len(indices):
        return 0
    a = a.copy()
    for row, column in indices:
        a[row] = np.eye(len(a))[column]
    return scipy.linalg.det(a)


@pytest.mark.parametrize(("size", "dtype"), [(2, float), (3, float), (4, float), (5, complex)])
def test_gradient_and_hessian_of_det_at_every_rank(size, dtype):
    indices = list(itertools.product(range(size), repeat=2))
    gradient = jax.grad(linalg.det, holomorphic=dtype is complex)
    with jax.enable_x64(True):
        both = jax.jit(
            lambda a: (gradient(a), jax.jacfwd(gradient, holomorphic=dtype is complex)(a))
        )
        for a in [np.eye(size, dtype=dtype), *(of_rank(r, size, dtype) for r in range(size + 1))]:
            first, second = both(a)
            assert_close(first.ravel(), [minor_derivative(a, p) for p in indices], atol=1e-7)
            assert_close(
                second.ravel(),
                [minor_derivative(a, p, q) for p in indices for q in indices],
                atol=1e-7,
            )


def test_third_derivative_of_det():
    def along(t, size):
        return linalg.det(t * np.eye(size, dtype=np.float32))

    assert_close(jax.grad(jax.grad(jax.grad(along)))(0.0, 3), 6)
    with pytest.raises(NotImplementedError, match="beyond the second"):
        jax.jit(jax.grad(jax.grad(jax.grad(along))), static_argnums=1)(0.0, 4)


def test_zero_pivot_without_exchanges_is_flagged():
    packed, pivots, infos = linalg.lu([[0.0, 1], [1, 0]], pivot=False, get_infos=True)
    assert (pivots.tolist(), infos.item(), np.isfinite(packed).all()) == ([1, 2], 1, False)


def test_parts_that_are_not_unpacked_are_empty():
    factors = linalg.lu(np.eye(2))
    assert [a.shape for a in linalg.lu_unpack(*factors, False)] == [(2, 2), (0,), (0,)]
    assert [a.shape for a in linalg.lu_unpack(*factors, True, False)] == [(0,), (2, 2), (2, 2)]


def test_singular_item_is_flagged():
    infos = linalg.lu([[[1.0, 2], [2, 4]], [[2, 0], [0, 3]]], get_infos=True)[2]
    assert infos.tolist() == [2, 0]


@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle(upper):
    def last_entry(a):
        return linalg.cholesky(a.T if upper else a, upper)[1, 1]

    root = np.sqrt(2)  # The entry is sqrt(a11 - a10**2 / a00).
    for other, d_other in ((0, 0), (np.nan, 0), (2, -0.25)):
        value, gradient = jax.value_and_grad(last_entry)(np.float32([[4, other], [2, 3]]))
        assert_close(value, root)
        assert_close(gradient * root, [[0.125, d_other], [-0.5 - d_other, 0.5]], atol=1e-7)


def test_the_gradient_of_cholesky_at_the_identity_is_that_of_its_triangle():
    gradient = jax.grad(lambda a: linalg.cholesky(a)[1, 0])(np.eye(2, dtype=np.float32))
    assert_close(gradient, [[0, 0], [1, 0]])


@pytest.mark.parametrize("size", [2, 80])
def test_a_pivot_whose_reciprocal_is_subnormal(size):
    a = np.eye(size, dtype=np.float32)
    a[:2, :2] = [[3e38, 0], [1.5e38, 3e38]]
    assert_close(linalg.lu(a)[0][:2, :2], [[3e38, 0], [0.5, 3e38]])
    assert_close(linalg.solve(a, a[:, 0]), np.eye(size)[0])
