"""Gradients of svd, eigh, qr and pinv at repeated values and low rank.

Each loss is written once for NumPy and jaxops, and NumPy's finite differences are the reference.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import linalg
from tests.helpers import assert_close, f32, in_ci, normal


def adjoint(a):
    return a.mT.conj()


def with_spectrum(values, rows, columns, dtype=float):
    """A diagonal matrix, whose ties are exact, and two rotated ones, whose ties rounding splits."""
    diagonal = np.eye(rows, len(values)) * values @ np.eye(len(values), columns)
    left, right = (np.linalg.qr(normal(2, n, n, seed=n, dtype=dtype))[0] for n in (rows, columns))
    return np.concatenate([diagonal[None], left @ diagonal @ adjoint(right[::-1])])


def differences(function, a, weights, step=1e-5):
    """The gradient of each item's weighted sum, in JAX's convention."""
    gradient = np.zeros_like(a)
    for index in np.ndindex(a.shape[1:]):
        for unit in (1, 1j)[: 1 + np.iscomplexobj(a)]:
            change = np.zeros_like(a[0])
            change[index] = step * unit
            slope = (function(a + change) - function(a - change)) * weights / (2 * step)
            gradient[:, *index] += np.conj(unit) * slope.real.reshape(len(a), -1).sum(1)
    return gradient


def check_gradient(function, a, single=False):
    """`function(library, a)` has NumPy's value and gradient, in double or `single` precision."""
    value = function(np.linalg, a)
    weights = normal(*value.shape, seed=7, dtype=value.dtype)

    def both(a, weights):
        result, pullback = jax.vjp(lambda a: function(linalg, a), a)
        return result, pullback(weights)[0]

    with jax.enable_x64(not single):
        got = jax.jit(both)(a, weights)
    want = value, differences(lambda a: function(np.linalg, a), a, weights)
    for found, expected in zip(got, want, strict=True):
        assert_close(found, expected, rtol=0, atol=(2e-4 if single else 1e-6) * abs(expected).max())


def projector(columns):
    return columns @ adjoint(columns)


def polar(library, a):
    u, _, vh = library.svd(a, full_matrices=False)
    return u @ vh


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("shape", "dtype", "single"),
    [
        ((3, 3), float, True),
        ((5, 3), complex, False),
        ((3, 5), float, True),
        ((3, 3), complex, True),
    ],
)
def test_the_nearest_rotation_at_equal_singular_values(shape, dtype, single):
    spectra = [with_spectrum(values, *shape, dtype) for values in ([1, 1, 1], [2, 2, 0.5])]
    check_gradient(polar, np.concatenate(spectra), single)


def test_kabsch_alignment_of_a_flat_square():
    def rotation(library, a):
        u, _, vh = library.svd(a, full_matrices=False)
        last = u[..., 2:] @ vh[:, 2:] * library.det(u @ vh)[:, None, None]
        return u[..., :2] @ vh[:, :2] + last

    check_gradient(rotation, with_spectrum([1, 1, 0], 3, 3), single=True)


@pytest.mark.sampled
@pytest.mark.parametrize(("shape", "dtype"), [((7, 5), complex), ((5, 7), float)])
def test_null_spaces_from_full_matrices(shape, dtype):
    def null_spaces(library, a):
        u, _, vh = library.svd(a, full_matrices=True)
        return projector(u[..., 3:])[:, :5, :5] + 2 * projector(adjoint(vh[:, 3:]))[:, :5, :5]

    check_gradient(null_spaces, with_spectrum([2, 1, 1], *shape, dtype), single=True)


def test_best_approximation_of_a_matrix_with_lower_rank_than_size():
    def rank_one(library, a):
        u, s, vh = library.svd(a, full_matrices=False)
        return u[..., :1] * s[:, None, :1] @ vh[:, :1]

    a = np.stack([np.ones((6, 5)), *with_spectrum([3, 1, 1], 6, 5)])
    check_gradient(rank_one, a, single=True)


def test_what_a_backward_rule_cannot_know_is_left_out():
    """The two losses give `svd` the same cotangents at the identity, but have other gradients."""

    def rebuilt(a):
        u, s, vh = linalg.svd(a)
        return (u * s[None] @ vh).sum()

    def aligned(a):
        u, s, vh = linalg.svd(a)
        return (u @ vh).sum() + s.sum()

    gradients = jax.jit(lambda a: [jax.grad(f)(a) for f in (rebuilt, aligned)])(f32(np.eye(2)))
    assert_close(gradients, [np.eye(2)] * 2, atol=1e-6)


@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [float, complex])
def test_a_subspace_and_a_sum_of_repeated_eigenvalues(dtype):
    def loss(library, a):
        values, vectors = library.eigh(a @ adjoint(a))
        spread = (values[:, 3:] ** 2).sum(1)[:, None, None]
        return projector(vectors[..., :3]) * spread.astype(vectors.dtype)

    spectra = [with_spectrum(values, 5, 5, dtype) for values in ([2, 2, 1, 1, 1], [1, 1])]
    check_gradient(loss, np.concatenate(spectra), single=True)


def test_whitening_of_flat_data():
    def whitened(library, x):
        values, vectors = library.eigh(x.mT @ x)
        return x @ (vectors / (values[:, None] + 0.1) ** 0.5) @ vectors.mT

    check_gradient(whitened, with_spectrum([2, 1], 6, 5), single=True)


def test_the_gradient_of_eigh_is_symmetric_or_in_the_triangle():
    a = f32([[[2, 1], [1, 2]], [[2, np.nan], [1, 2]], [[1, 0], [0, 1]]])
    weights = f32([[0, 1], [0, 1], [1, 1]])
    gradient = jax.jit(jax.grad(lambda a: (linalg.eigvalsh(a) * weights).sum()))(a)
    assert_close(gradient, [[[0.5, 0.5], [0.5, 0.5]], [[0.5, 0], [1, 0.5]], np.eye(2)], atol=1e-6)


def low_ranks(rows, columns, dtype):
    """Matrices with a repeated column, with a zero one, of rank 2, and of zeros."""
    a = normal(4, rows, columns, dtype=dtype)
    a[0, :, 1], a[1, :, 0], a[3] = a[0, :, 0], 0, 0
    a[2] = a[2, :, :2] @ a[2, :2]
    return a


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("shape", "mode", "dtype"),
    [((5, 5), "reduced", float), ((5, 7), "reduced", complex), ((7, 5), "complete", float)],
)
def test_the_product_of_q_and_r_at_low_rank(shape, mode, dtype):
    def rebuilt(library, a):
        q, r = library.qr(a, mode)
        return q @ r

    check_gradient(rebuilt, low_ranks(*shape, dtype), single=True)


def test_the_gram_matrix_from_r_at_low_rank():
    def gram(library, a):
        r = library.qr(a, "r")
        return r.mT @ r

    check_gradient(gram, low_ranks(6, 5, float), single=True)


@pytest.mark.sampled
@pytest.mark.parametrize(("rank", "dtype"), [(2, float), (5, complex)])
def test_the_complement_from_a_complete_qr(rank, dtype):
    def complement(library, a):
        return projector(library.qr(a, "complete")[0][..., rank:])

    check_gradient(complement, with_spectrum([1] * rank, 8, 5, dtype), single=True)


@pytest.mark.sampled
@pytest.mark.parametrize(("shape", "dtype"), [((5, 5), float), ((5, 7), complex), ((6, 5), float)])
def test_pinv_at_ties_at_low_rank_and_with_values_cut(shape, dtype):
    spectra = ([1, 1, 1, 1, 1], [2, 2], [2, 1, 1, 0.2, 0.2])
    a = np.concatenate([with_spectrum(values, *shape, dtype) for values in spectra])
    check_gradient(lambda library, a: library.pinv(a, 0.3), a, single=True)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("shape", "dtype"), [((5, 7), complex), ((6, 5), float)])
def test_lstsq_at_low_rank_and_with_values_cut(shape, dtype):
    a = np.concatenate([with_spectrum(s, *shape, dtype) for s in ([2, 2], [2, 1, 1, 0.2, 0.2])])
    b = normal(shape[0], 2, dtype=dtype)
    check_gradient(
        lambda library, a: (
            linalg.lstsq(a, b, 0.3)[0] if library is linalg else library.pinv(a, 0.3) @ b
        ),
        a,
    )


def test_lstsq_of_an_ill_conditioned_system_that_fits_well():
    a = f32(with_spectrum(np.geomspace(1, 2e-5, 6), 12, 6)[1])
    b = a @ normal(6, 1)
    got = jax.jit(jax.grad(lambda a: linalg.lstsq(a, b)[0].sum()))(a)
    want = differences(lambda a: np.linalg.pinv(a) @ b, a[None].astype(float), 1, step=1e-8)[0]
    assert_close(got, want, rtol=0, atol=0.03 * abs(want).max())


@pytest.mark.exhaustive
def test_hermitian_pinv_with_eigenvalues_of_equal_magnitude():
    basis = np.linalg.qr(normal(2, 5, 5, dtype=float))[0]
    check_gradient(
        lambda library, a: library.pinv(a + a.mT, 0.3, hermitian=True),
        basis * [1, -1, 1, -0.1, 0] @ basis.mT,
    )


@pytest.mark.parametrize(
    ("function", "second"),
    [
        (linalg.pinv, lambda e: 2 * e @ e),
        in_ci(lambda a: linalg.lstsq(a, jnp.eye(5))[0], lambda e: 2 * e @ e),
        in_ci(lambda a: linalg.matrix_norm(a, "nuc"), lambda e: ((e - e.T) ** 2).sum() / 4),
    ],
)
def test_second_derivatives_at_the_identity(function, second):
    direction = normal(5, 5)

    def slope(a):
        return jax.jvp(function, (a,), (direction,))[1]

    got = jax.jit(lambda a: jax.jvp(slope, (a,), (direction,))[1])(f32(np.eye(5)))
    assert_close(got, second(direction), atol=1e-4)


@pytest.mark.exhaustive
def test_every_gradient_is_finite_whatever_the_loss():
    def everything(a):
        square = a[:, :5]
        results = [linalg.svd(a), linalg.svd(a.mT, True), linalg.eigh(square), linalg.pinv(a)]
        results += [linalg.qr(a), linalg.qr(a.mT), linalg.lstsq(a, a[..., :1], size=1)[:2]]
        return sum(x.sum() for x in jax.tree.leaves(results))

    a = f32([*low_ranks(6, 5, float), np.ones((6, 5)), np.eye(6, 5)])
    assert np.isfinite(jax.jit(jax.grad(everything))(a)).all()


def test_rows_of_unlike_scales_are_not_dependent_columns():
    a = (np.logspace(0, -7, 5)[:, None] * normal(3, 5, 5, dtype=float)).astype(np.float32)
    weights = normal(3, 5, 5, seed=1)
    got = jax.jit(lambda a: jax.vjp(lambda a: linalg.qr(a)[0], a)[1](weights)[0])(a)
    want = differences(lambda a: np.linalg.qr(a)[0], a.astype(float), weights, step=1e-12)
    assert_close(got, want, rtol=0, atol=1e-3 * abs(want).max())


def test_a_long_matrix_keeps_its_features_and_loses_its_noise():
    t = np.arange(100_000.0)
    x = f32(np.stack([np.ones_like(t), t], 1))

    @jax.jit
    def fit(x, y):
        repeated = jnp.concatenate([x, 0.1 * x[:, 1:]], 1)
        ranks = linalg.matrix_rank(x), linalg.matrix_rank(repeated), linalg.lstsq(repeated, y)[2]
        return linalg.lstsq(x, y)[0], ranks

    line, ranks = fit(x, f32(3000 + t[:, None] / 2))
    assert_close(line, [[3000], [0.5]], rtol=1e-3)
    assert list(map(int, ranks)) == [2, 2, 2]
