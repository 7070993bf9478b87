"""Which implementation is chosen at the benchmark's sizes, and how much memory it needs."""

import re

import jax
import pytest

import jaxops
from jaxops import linalg
from tests.helpers import (
    chosen,
    kernel_calls,
    lowered,
    megabytes,
    needs_kernels,
    run_python,
    spec,
    with_gradients,
)


def lu(a):
    return linalg.lu(a)[0]


@needs_kernels
@pytest.mark.parametrize(
    ("op", "shapes", "calls", "limit"),
    [
        (lu, [(100_000, 4, 4)], {"factor": 1, "lu_vjp": 1}, 2),
        (lu, [(5000, 16, 16)], {"factor": 1, "lu_vjp": 1}, 1),
        (linalg.solve, [(100_000, 4, 4), (100_000, 4, 1)], {"factor": 1, "substitute": 2}, 12),
        (linalg.inv, [(50_000, 8, 8)], {"factor": 1, "substitute": 2}, 48),
        (linalg.det, [(100_000, 3, 3)], {"determinant": 1, "cofactors": 1}, 4),
        (linalg.slogdet, [(50_000, 8, 8)], {"factor": 1, "lu_vjp": 1}, 48),
    ],
)
def test_batches_of_small_matrices(op, shapes, calls, limit):
    step, arrays = with_gradients(op), [spec(*shape) for shape in shapes]
    assert kernel_calls(step, *arrays) == calls
    assert megabytes(step, *arrays) < limit


def test_xla_processes_a_batch_in_chunks():
    step, a = with_gradients(lu), spec(5000, 16, 16)
    with jaxops.use_implementation("xla"):
        assert chosen(step, a) == {f"{s}.windows" for s in ("factor", "lu_vjp", "substitute")} | {
            "gather.plain"
        }
        assert megabytes(step, a) < 8


def test_tiny_products_are_unrolled():
    text = lowered(with_gradients(linalg.solve), spec(100_000, 4, 4), spec(100_000, 4, 1))
    assert "dot_general" not in text


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_give_their_library_the_whole_batch(platform):
    assert chosen(lu, spec(5000, 16, 16), platform=platform) == {"factor.library"}


@needs_kernels
def test_vmap_counts_toward_the_batch():
    assert chosen(lu, spec(40, 40)) == chosen(lu, spec(100, 65, 65)) == {"factor.windows"}
    assert chosen(jax.vmap(jax.vmap(lu)), spec(2, 2, 40, 40)) == {"factor.native"}


@pytest.mark.parametrize("solve", [linalg.solve, jax.vmap(linalg.solve, (None, 0))])
def test_one_matrix_is_not_copied_for_many_right_hand_sides(solve):
    assert "1000x256x256" not in lowered(solve, spec(256, 256), spec(1000, 256, 1))


def test_gradient_of_a_large_factorisation_multiplies_by_blocks():
    text = lowered(with_gradients(lu), spec(1024, 1024))
    assert text.count("stablehlo.dot_general") == 8


def test_lapack_gets_batches_too_small_to_hang():
    with jaxops.use_implementation("xla"):
        text = lowered(linalg.inv, spec(5000, 16, 16))
    batches = re.findall(r"custom_call @lapack.*? : \(tensor<(\d+)x16x16", text)
    assert batches
    assert all(int(batch) * 16**3 < 200_000 for batch in batches)


@pytest.mark.exhaustive
def test_large_batches_do_not_hang():
    script = """
import jax, jaxops, numpy as np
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
        with jaxops.use_implementation("xla"):
            x, _, _ = jax.block_until_ready(step(a, b))
    assert abs(a @ np.asarray(x) - b).max() < 1e-3
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr


def test_the_log_of_a_tiny_determinant_is_one_fused_expression():
    assert "stablehlo.reduce" not in lowered(linalg.slogdet, spec(100_000, 3, 3))
