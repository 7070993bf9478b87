"""Factors, ranks and least squares: bad items, large batches, and each implementation."""

import re

import jax
import numpy as np
import pytest

import jaxops
from jaxops import linalg
from jaxops._ops.linalg.steps.eigh import eigh
from jaxops._ops.linalg.steps.qr import qr
from jaxops._ops.linalg.steps.svd import svd
from tests.helpers import (
    assert_close,
    f32,
    inf,
    lowered,
    megabytes,
    names_of,
    nan,
    normal,
    on,
    run_python,
    spec,
    with_gradients,
)


@pytest.mark.sampled
@on(*names_of(svd, eigh, qr))
def test_factors_rebuild_the_matrix_and_a_bad_item_stays_alone():
    check_factors(np.float32)


@pytest.mark.sampled
@on(*(name for name in names_of(svd, eigh, qr) if name != "native"))
def test_complex_factors_rebuild_the_matrix_and_a_bad_item_stays_alone():
    check_factors(np.complex64)


def check_factors(dtype):
    a = normal(7, 3, 3, dtype=dtype)
    a = a + a.mT.conj()
    a[1, 2, 0], a[4, 1, 1] = nan, inf
    functions = (linalg.svd, linalg.eigh, linalg.qr, linalg.pinv, linalg.matrix_exp)
    results = jax.tree.map(np.asarray, jax.jit(lambda a: [f(a) for f in functions])(a))
    (u, s, vh), (w, v), (q, r), inverse, _ = results
    is_good = np.isfinite(a).all((1, 2))
    for x in jax.tree.leaves(results):
        assert np.isnan(x[~is_good]).all()
        assert np.isfinite(x[is_good]).all()
    for rebuilt in (u * s[:, None] @ vh, v * w[:, None] @ v.mT.conj(), q @ r):
        assert_close(rebuilt[is_good], a[is_good], atol=1e-5)
    assert_close(inverse[is_good], np.linalg.inv(a[is_good].astype(complex)), atol=1e-3)


def test_a_matrix_that_is_not_finite_has_no_rank():
    a = f32([[[1, 2], [2, 4]], [[nan, 0], [0, 1]], [[3e38, 3e38], [3e38, -3e38]], np.zeros((2, 2))])
    assert linalg.matrix_rank(a).tolist() == [1, 2**31 - 1, 2, 0]


def test_pinv_takes_a_cutoff_for_each_item():
    a = f32([np.diag([4, 1])] * 2)
    assert_close(linalg.pinv(a, f32([0.1, 0.5])), [np.diag([0.25, 1]), np.diag([0.25, 0])])


def test_pinv_cuts_rounding_error_but_not_small_values():
    low = normal(50, 6, 2, dtype=float) @ normal(50, 2, 5, seed=1, dtype=float)
    gapped = normal(50, 6, 5, dtype=float) * [1, 1, 0, 1, 1]
    graded = np.eye(6, 5) * [1, 1e-10, 1, 1e-12, 0]
    a = np.array([*low, *gapped, np.ones((6, 5)), graded])
    want = np.linalg.pinv(a, 1e-13)
    sizes = abs(want).max((1, 2), keepdims=True)
    assert_close(np.asarray(linalg.pinv(f32(a))) / sizes, want / sizes, atol=1e-4)


def test_an_ill_conditioned_fit_has_a_small_residual():
    x = f32(np.vander(np.linspace(0, 1, 40), 8))
    y = x @ normal(8, 1)
    out = np.asarray(linalg.lstsq(x, y, driver="gels")[0], float)
    assert abs(x @ out - y).max() < 1e-5


def test_residuals_that_depend_on_the_rank_need_a_size_under_jit():
    x, y = f32([[1, 1], [1, 1], [0, 0]]), f32([[1], [3], [2]])
    assert linalg.lstsq(x, y, driver="gelsd")[1].shape == (0,)
    with pytest.raises(TypeError, match=r"lstsq: .* Pass size="):
        jax.jit(lambda x: linalg.lstsq(x, y, driver="gelsd"))(x)
    assert_close(jax.jit(lambda x: linalg.lstsq(x, y, driver="gelsd", size=1)[1])(x), [6])


@pytest.mark.sampled
@pytest.mark.parametrize(
    "function", [linalg.svd, linalg.qr, linalg.pinv, lambda a: linalg.pinv(a.T)]
)
def test_the_gradient_of_a_tall_matrix_holds_no_square_of_its_height(function):
    assert megabytes(with_gradients(function), spec(100_000, 8)) < 40


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("function", "routine"),
    [(linalg.svdvals, "gesdd"), (linalg.eigvalsh, "syevd"), (lambda a: linalg.qr(a, "r"), "geqrf")],
)
def test_a_gradient_factors_once_and_in_batches_too_small_to_hang(function, routine):
    with jaxops.use_implementation("xla"):
        text = jax.jit(with_gradients(jax.vmap(function))).lower(spec(5000, 8, 8)).as_text()
    (batch,) = re.findall(rf"custom_call @lapack_s{routine}.*? : \(tensor<(\d+)x8x8", text)
    assert 4 * int(batch) * 8**3 < 200_000


def test_singular_values_alone_need_no_vectors():
    assert "mode = 78" in lowered(linalg.svdvals, spec(19, 8))  # LAPACK's job "N".


@pytest.mark.exhaustive
def test_symbolic_rows():
    def loss(a):
        return linalg.svdvals(a).sum() + abs(linalg.qr(a)[1]).sum() + linalg.pinv(a).sum()

    a = normal(7, 5)
    gradient = jax.jit(jax.grad(loss))
    program = jax.export.export(gradient)(spec(*jax.export.symbolic_shape("n + 5, 5")))
    assert_close(program.call(a), gradient(a), atol=1e-4)


@pytest.mark.exhaustive
def test_large_batches_do_not_hang():
    script = """
import jax, jaxops, numpy as np
from jaxops import linalg
a = np.random.default_rng(0).standard_normal((2000, 8, 8)).astype("float32")
a[7, 3, 0] = np.inf
# Independent calls, which XLA is free to run at the same time.
step = jax.jit(lambda a: [f(x) for f in (linalg.svd, linalg.eigh, linalg.qr) for x in (a, a.mT)])
for _ in range(3):
    with jaxops.use_implementation("xla"):
        values = jax.block_until_ready(step(a))[0][1]
assert np.allclose(values[8:], np.linalg.svdvals(a[8:]), atol=1e-5)
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr


def test_pinv_of_a_large_constant_matrix():
    # LAPACK's sums of equal terms leave singular values far above one rounding of the largest.
    got = jax.jit(linalg.pinv)(np.ones((5000, 7), np.float32))
    assert_close(got, np.full((7, 5000), 1 / 35000), rtol=1e-3, atol=0)


@on(*names_of(eigh))
@pytest.mark.parametrize("place", [0, 5, 11])
def test_small_eigenvalues_beside_an_unscaled_feature(place):
    x = normal(500, 12, dtype=float)
    x[:, place] *= 1e4
    a = np.float32(np.cov(x.T))
    values, vectors = map(np.float64, jax.jit(lambda a: linalg.eigh(a))(a))
    assert_close(values, np.linalg.eigvalsh(np.float64(a)), rtol=1e-4)
    assert_close(np.cov((x @ vectors / values**0.5).T), np.eye(12), atol=1e-3)
