"""slice_scatter by Python's rules, the indices of triangles, and embedded diagonals."""

import itertools

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, exported, grad_of_sum, inf, megabytes, nan


def test_slice_scatter_writes_where_python_does():
    x = np.arange(5, dtype=np.int32)
    cases = [slice(*each) for each in itertools.product([-9, -2, 1, 9], [-9, 0, 4], [-2, -1, 1, 3])]
    cases += [slice(1, 2**40, 2**40), slice(2**40, -(2**40), -(2**40))]

    def write(x, at):
        return jaxops.slice_scatter(
            x, 10 + x[: len(range(5)[at])], [0], [at.start], [at.stop], [at.step]
        )

    written = jax.jit(lambda x: [write(x, at) for at in cases])(x)
    for at, got in zip(cases, written, strict=True):
        want = x.copy()
        want[at] = 10 + np.arange(len(want[at]))
        assert got.tolist() == want.tolist(), at


@pytest.mark.parametrize("at", [slice(1, 2**31, 1), slice(0, -1, 2), slice(-1, 0, -2)])
def test_slice_scatter_along_a_symbolic_axis(at):
    def write(x, value):
        return jaxops.slice_scatter(x, value, [0], [at.start], [at.stop], [at.step])

    def both(x, value):
        return write(x, value), jax.grad(lambda value: write(x, value).sum())(value)

    step = exported(both, ("n", "float32"), ("", "float32"))
    for size in (1, 6):
        want = np.zeros(size, np.float32)
        got, gradient = step(want, np.float32(1))
        want[at] = 1
        assert (got.tolist(), gradient) == (want.tolist(), want.sum())


def test_gradient_of_a_broadcast_half_value_is_summed_in_float32():
    def write(value):
        return jaxops.slice_scatter(np.zeros(8192, np.float16), value, [0], [0], [8192], [2])

    assert grad_of_sum(write, np.float16(1)) == 4096


@pytest.mark.sampled
@pytest.mark.parametrize("shape", [(3, 5), (5, 2), (1, 1), (0, 2)])
def test_triangle_indices_at_every_offset(shape):
    offsets = [-(2**40), -4, -1, 0, 1, 4, 2**40]
    cases = list(itertools.product(("tril_indices", "triu_indices"), offsets))
    found = jax.jit(lambda: [getattr(jaxops, name)(*shape, k) for name, k in cases])()
    for (name, k), got in zip(cases, found, strict=True):
        want = getattr(np, name)(shape[0], np.clip(k, -9, 9), shape[1])
        assert got.tolist() == np.stack(want).tolist(), (name, k)


def test_corner_of_a_huge_matrix_costs_only_its_own_size():
    n = 2**31 - 1

    def corners():
        return jaxops.tril_indices(n, n, 2 - n), jaxops.triu_indices(n, n, n - 2)

    assert megabytes(corners) < 1
    lower, upper = corners()
    assert lower.tolist() == [[n - 2, n - 1, n - 1], [0, 0, 1]]
    assert upper.tolist() == [[0, 0, 1], [n - 2, n - 1, n - 1]]


def test_diag_embed_keeps_a_nan_on_the_diagonal():
    assert_close(jaxops.diag_embed([[nan, inf]]), [[[nan, 0], [0, inf]]])


def test_unflatten_infers_a_size_in_an_empty_array():
    assert jaxops.unflatten(np.zeros((0, 6)), 1, [-1, 2]).shape == (0, 3, 2)
    assert jaxops.unflatten(np.zeros((3, 0)), 1, [0, 2]).shape == (3, 0, 2)
