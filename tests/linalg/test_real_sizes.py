"""Which implementation the benchmark's matrices take, and the memory that it needs."""

import re

import jax
import pytest

from jaxops import linalg
from tests.helpers import chosen, lowered, megabytes, run_python, spec, with_gradients


def lu(a):
    return linalg.lu(a)[0]


@pytest.mark.parametrize(
    ("op", "shapes", "steps", "limit"),
    [
        (
            lu,
            [(100_000, 4, 4)],
            "factor.written_out factor_gradient.written_out substitute.written_out",
            36,  # jaxlib 0.10 takes 19.
        ),
        (lu, [(5000, 16, 16)], "factor.windows factor_gradient.windows substitute.windows", 8),
        (
            linalg.solve,
            [(100_000, 4, 4), (100_000, 4, 1)],
            "factor.written_out substitute.written_out",
            12,
        ),
        (linalg.det, [(100_000, 3, 3)], "determinant.written_out cofactors.minors", 16),
    ],
)
def test_batches_of_small_matrices(op, shapes, steps, limit):
    step, arrays = with_gradients(op), [spec(*shape) for shape in shapes]
    assert chosen(step, *arrays) == set(steps.split())
    assert megabytes(step, *arrays) < limit


def test_tiny_products_and_exchanges_are_written_out():
    text = lowered(with_gradients(linalg.solve), spec(100_000, 4, 4), spec(100_000, 4, 1))
    assert not re.search("dot_general|gather|while", text)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_accelerators_give_their_library_the_whole_batch(platform):
    assert chosen(lu, spec(5000, 16, 16), platform=platform) == {"factor.library"}


def test_vmap_counts_toward_the_batch():
    assert chosen(lu, spec(4, 4)) == {"factor.windows"}
    assert chosen(jax.vmap(jax.vmap(lu)), spec(20, 20, 4, 4)) == {"factor.written_out"}


@pytest.mark.parametrize("solve", [linalg.solve, jax.vmap(linalg.solve, (None, 0))])
def test_one_matrix_is_not_copied_for_many_right_hand_sides(solve):
    assert "1000x256x256" not in lowered(solve, spec(256, 256), spec(1000, 256, 1))


def test_gradient_of_a_large_factorisation_multiplies_by_blocks():
    text = lowered(with_gradients(lu), spec(1024, 1024))
    assert text.count("stablehlo.dot_general") == 8


def test_lapack_gets_batches_too_small_to_hang():
    text = lowered(linalg.inv, spec(5000, 16, 16))
    batches = re.findall(r"custom_call @lapack.*? : \(tensor<(\d+)x16x16", text)
    assert batches
    assert all(int(batch) * 16**3 < 200_000 for batch in batches)


@pytest.mark.exhaustive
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


def test_a_tiny_determinant_is_one_fused_expression():
    assert "stablehlo.reduce" not in lowered(linalg.det, spec(100_000, 3, 3))
