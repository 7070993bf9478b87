"""Every implementation of the matrix steps, against LAPACK and float64 NumPy."""

import jax
import numpy as np
import pytest
import scipy.linalg

from jaxops import linalg
from jaxops._core.records import Call, floats, regular
from jaxops._ops.linalg.steps.determinants import cofactors, determinant
from jaxops._ops.linalg.steps.factorisation import factor, lu_vjp
from jaxops._ops.linalg.steps.substitution import substitute
from jaxops._ops.linalg.steps.svd import svd
from jaxops.testing._records import RECORDS, function_of
from tests.helpers import (
    assert_close,
    f32,
    grad_of_sum,
    in_ci,
    names_of,
    normal,
    on,
    run,
    run_checks,
)

pytestmark = pytest.mark.sampled

NAMES = names_of(factor, lu_vjp, substitute, determinant, svd)
BATCH = 7


def with_singular_values(values, batch, dtype=np.float32):
    size = len(values)
    left, right = (np.linalg.qr(normal(batch, size, size, seed=s, dtype=dtype))[0] for s in (0, 1))
    return ((left * values) @ right).astype(dtype)


@on(*NAMES)
@pytest.mark.parametrize("shape", [(4, 4), (3, 3), (4, 2), (2, 3), (19, 19)], ids=str)
def test_factors_and_pivots_are_lapacks(shape):
    check_against_getrf(normal(BATCH, *shape))


@on(*(name for name in NAMES if name != "native"))
def test_complex_factors_and_pivots_are_lapacks():
    check_against_getrf(normal(BATCH, 3, 3, dtype=np.complex64))


def check_against_getrf(a):
    a[0], a[1, :, 0], a[2, :, 0] = 0, 0, (-1) ** np.arange(a.shape[1])
    getrf = scipy.linalg.get_lapack_funcs("getrf", (a,))
    want_packed, want_pivots, want_infos = map(np.array, zip(*map(getrf, a), strict=True))
    packed, pivots, infos = linalg.lu(a, get_infos=True)
    assert (pivots.tolist(), infos.tolist()) == ((want_pivots + 1).tolist(), want_infos.tolist())
    assert_close(packed, want_packed, atol=1e-5)


@on(*NAMES)
def test_ill_conditioned_systems_are_solved_as_well_as_by_lapack():
    a, b = with_singular_values([1, 1e-2, 1e-4, 1e-6], BATCH), normal(BATCH, 4, 1)
    x = np.asarray(linalg.solve(a, b), float)
    backward_error = np.linalg.norm(a @ x - b, axis=1) / np.linalg.norm(x, axis=1)
    assert backward_error.max() < 2 * np.finfo(np.float32).eps
    assert_close(linalg.det(a), np.linalg.det(a.astype(float)), rtol=0.1)


@on(*NAMES)
def test_a_singular_or_nan_item_does_not_affect_the_others():
    a = normal(BATCH, 3, 3) + 4 * np.eye(3, dtype=np.float32)
    bad = a.copy()
    bad[0], bad[1, 0, 0] = [[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.nan
    assert not np.isfinite(linalg.inv(bad)[:2]).all(axis=(1, 2)).any()
    assert_close(linalg.det(bad)[:2], [0, np.nan])
    assert_close(linalg.slogdet(bad)[:, 0], [0, -np.inf])
    inverse = np.linalg.inv(a[2:].astype(float))
    assert_close(linalg.inv(bad)[2:], inverse, atol=1e-4)
    assert_close(grad_of_sum(lambda a: linalg.slogdet(a)[1], bad)[2:], inverse.mT, atol=1e-4)


CALLS = [
    ("lu", Call(regular(BATCH, 4, 4))),
    ("lu", Call(regular(BATCH, 3, 2))),
    ("solve", Call(regular(BATCH, 4, 4), floats(BATCH, 4, 1))),
    ("det", Call(regular(BATCH, 4, 4))),
    ("lu", Call(regular(BATCH, 2, 5))),
    ("solve", Call(regular(BATCH, 9, 9), floats(BATCH, 3, 9), False)),
    ("slogdet", Call(regular(BATCH, 5, 5))),
]


@on(*NAMES)
@pytest.mark.parametrize(("op", "call"), CALLS)
@pytest.mark.parametrize(
    "checks", [("float64", "gradient_float64"), in_ci(("forward",))], ids="-".join
)
def test_values_and_derivatives(op, call, checks):
    record = RECORDS[f"linalg.{op}"]
    run_checks(function_of(record), record.reference, call, *checks)


@on(*names_of(cofactors))
def test_cofactors_of_singular_and_regular_matrices():
    a = f32([np.diag([0, 1, 2]), [[0, 2, 0], [1, 0, 0], [0, 0, 3]]])
    want = [np.diag([2, 0, 0]), [[0, -3, 0], [-6, 0, 0], [0, 0, -2]]]
    assert_close(grad_of_sum(linalg.det, a), want)


@pytest.mark.exhaustive
@on(*NAMES)
def test_determinants():
    def check(function, matrix, want, **tolerances):
        assert_close(function(f32(matrix)), want, **tolerances)

    gradient = jax.jit(jax.grad(linalg.det))

    check(linalg.det, 10000 * np.ones((3, 3)) + np.eye(3), 30001, rtol=1e-3)
    check(linalg.det, np.diag([1e30, 1e30, 1e-30, 1e-30]), 1, rtol=1e-4)
    check(gradient, [[1, 2], [2, 4]], [[4, -2], [-2, 1]])
    check(gradient, np.diag([0, 1, 2, 3]), np.diag([6, 0, 0, 0]))
    check(gradient, 0.05 * np.eye(4), 1.25e-4 * np.eye(4))
    check(gradient, 1e-11 * np.eye(4), 1e-33 * np.eye(4))
    check(gradient, np.eye(4, k=1), -np.eye(4, k=-3))


@pytest.mark.exhaustive
@on(*NAMES)
@pytest.mark.parametrize("size", [2, 4])
def test_a_zero_pivot_hides_no_nan(size):
    a = np.stack([np.triu(np.ones((size, size), np.float32), 1)] * size**2)
    a.reshape(size**2, -1)[np.diag_indices(size**2)] = np.nan  # A different entry of each matrix.
    assert np.isnan([linalg.det(a), *linalg.slogdet(a)]).all()
    assert np.isnan([linalg.lu(a)[0], linalg.inv(a), linalg.inv(a + 1 + f32(np.eye(size)))]).all()
    assert np.isnan(linalg.slogdet([[0, 1], [np.nan, 3]])).all()
    for function in (linalg.det, lambda a: linalg.slogdet(a)[1]):
        assert np.isnan(grad_of_sum(function, a)).any((1, 2)).all()


@on(*NAMES)
def test_pivots_that_tie_among_computed_operands():
    a = np.random.default_rng(0).integers(-2, 3, (24, 4, 4)).astype(np.float32)
    p, lower, upper = run(lambda a: linalg.lu_unpack(*linalg.lu(a * 1.37 + 0.1)), a)
    assert_close(p @ lower @ upper, a * 1.37 + 0.1, atol=1e-5)


@on(*NAMES)
def test_solve_can_be_transposed():
    a, b = normal(BATCH, 3, 3) + 4 * np.eye(3, dtype=np.float32), normal(BATCH, 3, 1, seed=1)
    (got,) = jax.linear_transpose(lambda b: linalg.solve(a, b), b)(b)
    assert_close(got, np.linalg.solve(a.mT.astype(float), b), atol=1e-5)
