"""The kernels for small `svd`, `eigh` and `qr`, against float64 NumPy and the XLA rules."""

import itertools

import jax
import numpy as np
import pytest

import jaxops
from jaxops import linalg
from jaxops._ops.linalg.steps.eigh import eigh, eigh_vjp
from jaxops._ops.linalg.steps.qr import qr, qr_vjp
from jaxops._ops.linalg.steps.svd import svd, svd_vjp
from tests.helpers import (
    assert_close,
    f32,
    in_ci,
    kernel_calls,
    megabytes,
    names_of,
    needs_kernels,
    normal,
    on,
    run,
    spec,
    with_gradients,
)

SHAPES = [(1, 1), (2, 2), (3, 3), (8, 8), (16, 16), (7, 2), (1, 5), (6, 15)]


def hard_matrices(rows, columns, dtype):
    """Random, rank-deficient, tied, graded and extreme matrices, a few of each kind."""
    a, size, limits = normal(8, rows, columns, dtype=float), min(rows, columns), np.finfo(dtype)
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    row_scales, column_scales = np.logspace(0, -30, rows)[:, None], np.logspace(-30, 0, columns)
    kinds = [a, 0 * a, 0 * a + 1, np.triu(a), np.round(a), a * (abs(a) > 1), u @ vh]
    kinds += [a[:, :, :1] * a[:, :1], a * (np.arange(rows) % 2)[:, None], 0 * a + a[:, :, :1]]
    kinds += [u * np.logspace(0, -20, size) @ vh, u * (1 + np.arange(size) * limits.eps) @ vh]
    kinds += [a * row_scales, a * column_scales, a * row_scales * column_scales[::-1]]
    kinds += [a * (float(limits.max) / 32), a * float(limits.tiny / limits.eps)]
    return np.concatenate(kinds).astype(dtype)


def unit_of(a):
    """A power of two near each matrix's norm."""
    largest = abs(a.astype(float)).max((1, 2), keepdims=True)
    return 2.0 ** np.ceil(np.log2(np.where(largest == 0, 1, largest)))


def check_to_rounding(got, want, a):
    """The error is at most 8 roundings of the norm of `want`, as the gradient rules assume."""
    norms = np.linalg.norm(want, 2, axis=(1, 2), keepdims=True)
    assert got.shape == want.shape
    assert (abs(got - want) <= 8 * np.finfo(a.dtype).eps * norms).all()


def check_orthonormal(q, a):
    check_to_rounding(q.mT @ q, 0 * q.mT @ q + np.eye(q.shape[2]), a)


def in_float64(function, a):
    with jax.enable_x64(a.dtype == np.float64):
        return jax.tree.map(lambda x: np.asarray(x, float), jax.jit(function)(a))


@needs_kernels
@pytest.mark.sampled
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_hard_matrices_are_factored_to_rounding(shape, dtype):
    a, size = hard_matrices(*shape, dtype), min(shape)
    unit = unit_of(a)

    def factors(a):
        svds = [linalg.svd(a, is_full) for is_full in (False, True)]
        qrs = [linalg.qr(a, mode) for mode in ("reduced", "complete")]
        eighs = [linalg.eigh(a[:, :size, :size], triangle) for triangle in "LU"]
        return svds, linalg.svdvals(a), qrs, linalg.qr(a, "r"), eighs

    svds, values, qrs, r_alone, eighs = in_float64(factors, a)
    check_to_rounding(values[:, None] / unit, np.linalg.svdvals(a / unit)[:, None], a)
    assert (np.diff(values) <= 0).all()
    for u, s, vh in svds:
        assert (s == values).all()
        check_to_rounding(u[:, :, :size] * (s[:, None] / unit) @ vh[:, :size], a / unit, a)
        check_orthonormal(u, a)
        check_orthonormal(vh.mT, a)
    for q, r in qrs:
        assert (np.triu(r)[:, :size] == r_alone).all()
        check_to_rounding(q @ (r / unit), a / unit, a)
        check_orthonormal(q, a)
    for (w, v), read in zip(eighs, (a, a.mT), strict=True):
        lower = np.tril(read[:, :size, :size]) / unit
        symmetric = lower + np.tril(lower, -1).mT
        assert (np.diff(w) >= 0).all()
        check_to_rounding(v * (w[:, None] / unit) @ v.mT, symmetric, a)
        check_orthonormal(v, a)


@needs_kernels
def test_small_values_beside_huge_ones_are_kept():
    a = f32([np.diag([1e-20, 1e30, 1]), np.diag([1e-37, 3e-37, 2e-37]), np.diag([3e38, 1, 0])])
    diagonals = np.diagonal(a, axis1=1, axis2=2)
    s, w, r = jax.jit(lambda a: (linalg.svdvals(a), linalg.eigvalsh(a), linalg.qr(a, "r")))(a)
    for got, want in ((s, -np.sort(-diagonals)), (w, np.sort(diagonals)), (r, a)):
        assert_close(got, want, rtol=1e-6, atol=0)


def everything(a):
    return [with_gradients(f)(a) for f in (linalg.svd, linalg.eigh, linalg.qr)]


@needs_kernels
def test_a_result_has_the_same_bits_alone_and_beside_any_neighbours():
    a = hard_matrices(5, 5, np.float32)[::4]
    a[3, 2, 1], a[20, 0, 0] = np.nan, np.inf
    a = a[np.random.default_rng(0).permutation(len(a))]
    together = jax.tree.map(np.asarray, jax.jit(jax.vmap(everything))(a))
    for i, alone in enumerate(map(jax.jit(everything), a)):
        for got, want in zip(jax.tree.leaves(together), jax.tree.leaves(alone), strict=True):
            np.testing.assert_array_equal(got[i], want)


def signs_of(columns):
    sizes = abs(columns)
    leaders = (sizes >= 0.93 * sizes.max(1, keepdims=True)).argmax(1, keepdims=True)
    return np.sign(np.take_along_axis(columns, leaders, 1))


@pytest.mark.sampled
@on(*names_of(svd, eigh, qr))
@pytest.mark.parametrize("shape", [(4, 4), (5, 4), (2, 3)], ids=str)
def test_every_implementation_gives_the_same_signs(shape):
    a, size = normal(11, *shape), min(shape)
    # The entries of its vectors tie in magnitude.
    a[0] = (
        3 * np.eye(*shape)
        + np.pad(np.eye(size, k=1) + np.eye(size, k=-1), (0, 1))[: shape[0], : shape[1]]
    )
    a[1] = np.triu(a[1])  # It needs no reflection.
    (u, _, vh), (_, v), factors = jax.jit(
        lambda a: (linalg.svd(a, True), linalg.eigh(a[:, :size, :size]), linalg.qr(a, "complete"))
    )(a)
    a = a.astype(float)
    want_u, _, want_vh = np.linalg.svd(a)
    right = signs_of(want_vh.mT)
    left = np.concatenate([right[:, :, :size], signs_of(want_u)[:, :, size:]], 2)
    vectors = np.linalg.eigh(a[:, :size, :size])[1]
    wanted = want_u * left, want_vh * right.mT, vectors * signs_of(vectors)
    for got, want in zip(
        (u, vh, v, *factors), (*wanted, *np.linalg.qr(a, "complete")), strict=True
    ):
        assert_close(got, want, atol=1e-4)


def check_rule(rule, factors, saved):
    """The kernel gives what the XLA rule does, for each choice of the cotangents that are given."""
    drawn = [normal(*x.shape, seed=i + 1, dtype=x.dtype) for i, x in enumerate(factors)]
    choices = list(itertools.product(*((g, None) for g in drawn)))[:-1]

    def gradients():
        return jax.jit(lambda saved, choices: [rule(*saved, g) for g in choices])(saved, choices)

    with jaxops.use_implementation("xla"):
        wanted = gradients()
    for got, want in zip(gradients(), map(np.asarray, wanted), strict=True):
        sizes = unit_of(np.nan_to_num(want))
        assert_close(np.asarray(got) / sizes, want / sizes, rtol=0, atol=1e-9)


def for_gradients(rows, columns):
    """Matrices of full rank, with ties, of low rank, of zeros, with a NaN, and huge."""
    a = normal(9, rows, columns, dtype=float)
    u, _, vh = np.linalg.svd(a[0], full_matrices=False)
    a[0], a[1], a[2, :, 1], a[3, :, 0], a[4] = u @ vh, np.eye(rows, columns), a[2, :, 0], 0, 0
    a[5, 0, 0], a[6] = np.nan, a[6] * 1e306
    return a


@needs_kernels
@pytest.mark.exhaustive
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize("shape", [(7, 5), (5, 7)], ids=str)
def test_the_gradient_kernels_follow_the_rules_of_svd_and_qr(shape, is_full):
    a = for_gradients(*shape)
    with jax.enable_x64():
        factors = linalg.svd(usual := np.delete(a, 6, 0), is_full)
        check_rule(lambda *args: svd_vjp(*args, is_full=is_full), factors, (usual, *factors))
        factors = linalg.qr(a, "complete" if is_full else "reduced")
        check_rule(qr_vjp, factors, (a, *factors))


@needs_kernels
@pytest.mark.parametrize("upper", [in_ci(False), True])
def test_the_gradient_kernel_follows_the_rule_of_eigh(upper):
    a = np.delete(for_gradients(5, 5), 6, 0)
    a = np.concatenate([a, a @ a.mT])
    with jax.enable_x64():
        factors = linalg.eigh(a, "U" if upper else "L")
        check_rule(lambda *args: eigh_vjp(*args, upper=upper), factors, (a, *factors))


@needs_kernels
@pytest.mark.parametrize(
    ("name", "shape"), [("svd", (100_000, 3, 3)), ("eigh", (20_000, 8, 8)), ("qr", (20_000, 8, 8))]
)
def test_forward_and_backward_are_one_kernel_each(name, shape):
    step = with_gradients(getattr(linalg, name))
    assert kernel_calls(step, spec(*shape)) == {name: 1, f"{name}_vjp": 1}
    assert megabytes(step, spec(*shape)) < 1


@needs_kernels
def test_a_jacobian_shares_the_factors_among_its_rows():
    a = normal(2, 3, 3)
    jacobian = jax.jit(jax.jacrev(lambda a: linalg.svdvals(a).sum(0)))
    assert kernel_calls(jacobian, a) == {"svd": 1, "svd_vjp": 1}
    u, _, vh = np.linalg.svd(a.astype(float))
    assert_close(jacobian(a), np.einsum("bik,bkj->kbij", u, vh), atol=1e-5)


@needs_kernels
def test_a_large_batch_of_computed_operands():
    noise, steps = normal(3001, 4, 4) / 8, np.diag(f32([1, 2, 3, 4]))[None]

    def results(noise):
        a = noise * 1.37 + steps
        pairs = [jax.vjp(f, a) for f in (linalg.svdvals, linalg.eigvalsh)]
        pairs.append(jax.vjp(lambda a: linalg.qr(a, "r"), a))
        return [(value, *pullback(value)) for value, pullback in pairs]

    a = noise.astype(float) * 1.37 + steps
    # Half the sum of each result's squares is that of the entries that were read.
    wanted = [
        (np.linalg.svdvals(a), a),
        (np.linalg.eigvalsh(a), np.tril(a) + np.tril(a, -1)),
        (np.linalg.qr(a, "r"), a),
    ]
    for got, want in zip(
        jax.tree.leaves(run(results, noise)), jax.tree.leaves(wanted), strict=True
    ):
        assert_close(got, want, rtol=0, atol=1e-5)


@on(*names_of(svd, eigh))
@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_small_values_beside_a_large_one_are_not_ties(name):
    turn = np.linalg.qr(normal(4, 4, dtype=float))[0]
    a, weights = np.diag([1e7, 0, 0, 0, 0]), normal(5, 5, seed=1)
    a[1:, 1:] = turn * [4, 3, 2, 1] @ turn.T
    direction = normal(5, 5, seed=2, dtype=float)
    direction += direction.T

    def loss(a, decompositions):  # Of the subspace of the two smallest values.
        lowest = (
            decompositions.eigh(a)[1][:, :2] if name == "eigh" else decompositions.svd(a)[0][:, 3:]
        )
        return (lowest @ lowest.T * weights).sum()

    gradient = jax.jit(jax.grad(lambda a: loss(a, linalg)))(np.float32(a))
    want = (loss(a + 1e-3 * direction, np.linalg) - loss(a - 1e-3 * direction, np.linalg)) / 2e-3
    assert_close((np.float64(gradient) * direction).sum(), want, rtol=1e-3)
