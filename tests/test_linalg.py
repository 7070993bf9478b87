"""The LU family against LAPACK, on both the written-out and the library path."""

import itertools

import jax
import numpy as np
import pytest
import scipy.linalg

from jaxops import linalg
from jaxops._kernels.linalg.small import MIN_BATCH
from jaxops.testing._records import RECORDS
from jaxops.testing._records.schema import Call, floats, regular
from tests.helpers import assert_close, grad_of_sum, normal, run_checks, run_python

BATCHES = pytest.mark.parametrize("batch", [7, MIN_BATCH], ids=["library", "written out"])


def with_singular_values(values, batch, dtype=np.float32):
    size = len(values)
    left, right = (np.linalg.qr(normal(batch, size, size, seed=s, dtype=dtype))[0] for s in (0, 1))
    return ((left * values) @ right).astype(dtype)


def of_rank(rank, size, dtype):
    """A matrix of small whole numbers, so that its rank is exact."""
    left, right = (np.round(2 * normal(size, rank, seed=s, dtype=dtype)) for s in (2, 3))
    return left @ right.T


def minor_derivative(a, *places):
    """A derivative of det by the entries at `places`: the determinant with unit rows put in."""
    if len({row for row, _ in places}) < len(places):
        return 0
    a = a.copy()
    for row, column in places:
        a[row] = np.eye(len(a))[column]
    return scipy.linalg.det(a)


@BATCHES
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((4, 4), np.float32), ((3, 3), np.complex64), ((4, 2), np.float32), ((2, 3), np.float32)],
)
def test_factors_and_pivots_are_lapacks(batch, shape, dtype):
    a = normal(batch, *shape, dtype=dtype)
    a[0], a[1, :, 0], a[2, :, 0] = 0, 0, [1, -1, 1, -1][: shape[0]]
    getrf = scipy.linalg.get_lapack_funcs("getrf", (a,))
    want_packed, want_pivots, want_infos = map(np.array, zip(*map(getrf, a), strict=True))
    packed, pivots, infos = linalg.lu(a, get_infos=True)
    assert (pivots.tolist(), infos.tolist()) == ((want_pivots + 1).tolist(), want_infos.tolist())
    assert_close(packed, want_packed, atol=1e-5)


@BATCHES
def test_ill_conditioned_systems_are_solved_as_well_as_by_lapack(batch):
    a, b = with_singular_values([1, 1e-2, 1e-4, 1e-6], batch), normal(batch, 4, 1)
    x = np.asarray(linalg.solve(a, b), float)
    backward_error = np.linalg.norm(a @ x - b, axis=1) / np.linalg.norm(x, axis=1)
    assert backward_error.max() < 2 * np.finfo(np.float32).eps
    assert_close(linalg.det(a), np.linalg.det(a.astype(float)), rtol=0.1)


@BATCHES
def test_a_bad_item_leaves_the_others_alone(batch):
    a = normal(batch, 3, 3) + 4 * np.eye(3, dtype=np.float32)
    spoilt = a.copy()
    spoilt[0], spoilt[1, 0, 0] = [[1, 2, 3], [2, 4, 6], [0, 0, 1]], np.nan
    assert not np.isfinite(linalg.inv(spoilt)[:2]).all(axis=(1, 2)).any()
    assert_close(linalg.det(spoilt)[:2], [0, np.nan])
    assert_close(linalg.slogdet(spoilt)[:, 0], [0, -np.inf])
    inverse = np.linalg.inv(a[2:].astype(float))
    assert_close(linalg.inv(spoilt)[2:], inverse, atol=1e-4)
    assert_close(grad_of_sum(lambda a: linalg.slogdet(a)[1], spoilt)[2:], inverse.mT, atol=1e-4)


@pytest.mark.parametrize(
    ("op", "call"),
    [
        ("lu", Call(regular(MIN_BATCH, 3, 3))),
        ("lu", Call(regular(MIN_BATCH, 3, 2))),
        ("solve", Call(regular(MIN_BATCH, 3, 3), floats(MIN_BATCH, 3, 1))),
    ],
)
def test_derivatives_on_the_written_out_path(op, call):
    record = RECORDS[f"linalg.{op}"]
    run_checks(record.function, record.reference, call, "float64", "slopes", "forward")


@pytest.mark.usefixtures("platform_path")
@pytest.mark.parametrize("op", ["lu", "inv"])
def test_library_path_in_windows_and_blocks(op):
    record = RECORDS[f"linalg.{op}"]
    run_checks(
        record.function, record.reference, Call(regular(7, 5, 5)), "float64", "slopes", "forward"
    )


@pytest.mark.parametrize(("size", "dtype"), [(2, float), (3, float), (4, float), (5, complex)])
def test_gradient_and_hessian_of_det_at_every_rank(size, dtype):
    places = list(itertools.product(range(size), repeat=2))
    gradient = jax.grad(linalg.det, holomorphic=dtype is complex)
    with jax.enable_x64(True):
        both = jax.jit(
            lambda a: (gradient(a), jax.jacfwd(gradient, holomorphic=dtype is complex)(a))
        )
        for a in [np.eye(size, dtype=dtype), *(of_rank(r, size, dtype) for r in range(size + 1))]:
            first, second = both(a)
            assert_close(first.ravel(), [minor_derivative(a, p) for p in places], atol=1e-7)
            assert_close(
                second.ravel(),
                [minor_derivative(a, p, q) for p in places for q in places],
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


def test_large_batches_do_not_hang():
    script = """
import jax, numpy as np
from jaxops import linalg
rng = np.random.default_rng(0)
for batch, size, dtype in ((100_000, 4, "float32"), (5000, 16, "float32"), (2000, 16, "complex64")):
    a = (rng.standard_normal((batch, size, size)) + size * 2 * np.eye(size)).astype(dtype)
    b = rng.standard_normal((batch, size, 1)).astype(dtype)

    @jax.jit
    def step(a, b):
        # Independent calls, which XLA is free to run at the same time.
        x, pullback = jax.vjp(linalg.solve, a, b)
        return x, pullback(b), jax.vmap(linalg.solve)(a.mT, b)

    for _ in range(5):
        x, _, _ = jax.block_until_ready(step(a, b))
    assert abs(a @ np.asarray(x) - b).max() < 1e-3
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr
