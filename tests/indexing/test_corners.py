"""Bad indices, duplicates and long sums, against explicit expected values."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from tests.helpers import (
    as_users_compile,
    assert_close,
    f32,
    grad_of_sum,
    lowered,
    megabytes,
    nan,
    normal,
    run,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled

X = np.array([10.0, 20, 30], np.float32)


@pytest.mark.usefixtures("dropping")
def test_dropped_reads_give_zero_for_integers_and_no_gradient():
    assert jax.jit(jaxops.gather)(np.int32([5]), np.int32([1])).tolist() == [0]
    assert jax.jit(jaxops.gather)(np.array([True]), np.int32([1])).tolist() == [False]
    assert_close(grad_of_sum(jaxops.gather, X, np.int32([3, 0, -4])), [1, 0, 0])


def test_bad_coordinate_does_not_spill_into_the_next_row():
    assert_close(jax.jit(jaxops.gather_nd)(np.ones((2, 2)), np.int32([[0, 2]])), [nan])


def test_last_assignment_wins_and_alone_gets_gradient():
    for write in (jaxops.scatter, lambda x, i, v: jaxops.put_along_axis(x, i, v, 0)):
        index = np.int32([2, -1, 0, 2])
        assert_close(write(X, index, np.float32([1, 2, 3, 4])), [3, 20, 4])
        dx, dv = grad_of_sum(write, X, index, np.ones(4, np.float32), argnums=(0, 2))
        assert (dx.tolist(), dv.tolist()) == ([0, 1, 0], [0, 0, 1, 1])


def test_a_broadcast_index_moves_whole_slices():
    step = with_gradients(lambda x, index: jaxops.take_along_axis(x, index, 1))
    text = lowered(step, spec(32, 1024, 256), spec(32, 1024, 1, dtype=np.int32), platform="cuda")
    assert "slice_sizes = array<i64: 1, 1, 256>" in text


@pytest.mark.parametrize(
    "read",
    [
        lambda x: jaxops.topk(x, 8)[0],
        lambda x: jaxops.kthvalue(x, 8)[0],
        lambda x: jaxops.gather(x, np.arange(8), 1),
    ],
    ids=["topk", "kthvalue", "gather"],
)
def test_jacfwd_of_a_few_reads_stores_no_identity_matrix(read):
    assert megabytes(jax.jacfwd(read), spec(16, 500)) < 10  # The matrix takes 256.


def test_an_index_that_is_closed_over_is_not_folded():
    index = np.arange(1000) % 7
    program = as_users_compile(lambda x: jaxops.scatter(x, index, jnp.ones(1000)), spec(7))
    assert re.search(r"(scatter|while)\(", program.as_text())


@pytest.mark.parametrize(
    "total",
    [
        lambda ids, v: jaxops.index_add(jnp.zeros(2), ids, 0, v),
        lambda ids, v: jaxops.scatter(jnp.zeros(2), ids, v, overwrite=False),
        lambda ids, v: jaxops.scatter_nd_add(jnp.zeros(2), ids[:, None], v),
        lambda ids, v: jaxops.put_along_axis(jnp.zeros(2), ids, v, 0, "mean", False) * 5e5,
        lambda ids, v: jax.vjp(lambda x: jaxops.gather(x, ids), jnp.zeros(2))[1](v)[0],
    ],
)
def test_long_sums(total):
    assert_close(
        jax.jit(total)(np.arange(10**6) % 2, np.full(10**6, 0.1, np.float32)), [5e4] * 2, rtol=1e-4
    )


def test_a_mean_whose_sum_overflows():
    assert_close(jaxops.put_along_axis(f32([2e38]), [0], f32([3e38]), 0, "mean"), [2.5e38])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_amax_of_computed_operands_loses_no_gradient(dtype):
    def largest(values, shift):
        start, index = jnp.zeros((100, 16), dtype), np.arange(5000)[:, None] % 100
        return (
            jaxops.put_along_axis(start, index, values * 1.37 + shift, 0, "amax", False)
            .astype(np.float32)
            .sum()
        )

    values = jnp.asarray(normal(5000, 16), dtype)
    assert_close(
        np.asarray(run(jax.grad(largest, 1), values, values), float).sum(), 1600, rtol=0.01
    )


@pytest.mark.parametrize(
    "call",
    [
        lambda x, i: jaxops.index_select(x, 0, i),
        lambda x, i: jaxops.gather(x, 0, i),
        lambda x, i: jaxops.index_add(x, 0, i, x[:1]),
        lambda x, i: jaxops.scatter(x, 0, i, np.array([1])),
    ],
)
def test_pytorchs_order_is_refused(call):
    for run_it in (call, jax.jit(call)):
        with pytest.raises(
            TypeError, match=r"PyTorch's order of arguments. Here the order is \(x, index, "
        ):
            run_it(np.ones((2, 2)), np.array([1]))
    assert jaxops.index_select(np.ones((2, 3)), np.array([0]), np.array([1])).shape == (2, 1)


@pytest.mark.parametrize("op", [jaxops.gather, lambda x, i: jaxops.scatter(x, i, x[:2])])
def test_checkify_flags_a_bad_index_and_no_duplicate(op):
    gradient = jax.grad(lambda x, i: op(x, i).sum())
    assert checkify.checkify(gradient, checkify.all_checks)(X, np.int32([-1, -1]))[0].get() is None
    failure, _ = jax.jit(checkify.checkify(op, checkify.index_checks))(X, np.int32([0, 3]))
    assert "out-of-bounds" in failure.get()


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_the_gradient_of_a_product_that_leaves_the_range(size):
    def product(values):
        return jaxops.put_along_axis(f32([1]), [0, 0], values, 0, "mul")

    assert_close(grad_of_sum(product, f32([size, -2 * size])), [-2 * size, size], rtol=1e-4)
