"""Each implementation of sorting and selection finds the places of NumPy's stable sort."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._ops.search.order import in_order, stable_order
from jaxops._ops.search.top_k import top_indices
from tests.helpers import (
    assert_close,
    chosen,
    f32,
    in_ci,
    inf,
    kernel_calls,
    megabytes,
    names_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    scratch_megabytes,
    spec,
    with_gradients,
)

on_each = on(*names_of(stable_order, top_indices))


def awkward_rows(length, dtype=np.float32):
    """Rows that are spread, tied, special, constant, rising, falling, and close but for one."""
    rng = np.random.default_rng(length)
    spread = rng.standard_normal(length)
    special = rng.choice([nan, -nan, inf, -inf, 0.0, -0.0, 1, -1], length)
    close = np.append(1 + rng.integers(0, 300, length - 1) * 2.0**-23, -6e4)
    rising = np.sort(spread)
    rows = [spread, np.round(3 * spread), special, np.ones(length), rising, rising[::-1], close]
    return np.array(rows).astype(dtype)


def order_of(x, axis=-1, descending=False):
    x = x.astype(float) if jnp.issubdtype(x.dtype, jnp.floating) else x
    if not descending:
        return np.argsort(x, axis, stable=True)
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, stable=True), axis)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want)


def check_all(x, k):
    """Sorts, top-k and selections of the rows of `x`."""
    ranks = np.array([[x.shape[1] - 1, k, 0, k]], np.int32)

    def orders(x):
        sorts = [jaxops.argsort(x, descending=flag) for flag in (False, True)]
        tops = [jaxops.topk(x, k, largest=flag)[1] for flag in (False, True)]
        return sorts, tops, in_order(x, 1, jnp.asarray(ranks))[1]

    sorts, tops, selected = jax.jit(orders)(x)
    for descending in (False, True):
        order = order_of(x, descending=descending)
        assert_same(sorts[descending], order)
        assert_same(tops[descending], order[:, :k])
    assert_same(selected, order_of(x)[:, ranks[0]])


@on_each
@pytest.mark.parametrize(
    ("length", "k"), [(37, 5), (2047, 9), in_ci(3, 2), in_ci(300, 280), in_ci(2050, 700)]
)
def test_rows_of_floats(length, k):
    check_all(awkward_rows(length), k)


@pytest.mark.exhaustive
@on("native")
def test_rows_that_threads_share():
    check_all(awkward_rows(140_001), 300)


@pytest.mark.exhaustive
@on("native")
@pytest.mark.parametrize(("dtype", "length"), [("f8", 61), ("f8", 1500), (jnp.bfloat16, 1501)])
def test_other_floats(dtype, length):
    with jax.enable_x64():
        check_all(awkward_rows(length, dtype), 7)


@on("native")
@pytest.mark.parametrize("dtype", ["u4", *map(in_ci, ["?", "i1", "i4", "i8", "u8"])])
def test_integers_over_their_whole_range(dtype):
    low, high = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.random.default_rng(0).integers(low, high, (3, 900), dtype, endpoint=True)
    x[0, ::3], x[0, 1::3] = low, high
    with jax.enable_x64(x.itemsize == 8):
        check_all(x, 6)


@on_each
def test_subnormal_numbers_tie_with_zero_in_a_sort_but_not_in_topk():
    x = f32([1e-40, 0, -1e-40, 2e-40])
    assert_same(jaxops.argsort(x), [0, 1, 2, 3])
    assert_same(jaxops.topk(x, 4)[1], [3, 0, 1, 2])


@on_each
def test_a_middle_axis_with_mapped_arrays_or_ranks():
    x = np.round(normal(2, 3, 200, 4) * 9)
    ranks = np.random.default_rng(0).integers(0, 200, (2, 3, 2, 1), np.int32)

    def found(x, ranks):
        select = jax.jit(lambda x, ranks: in_order(x, 1, ranks)[1])
        return jax.vmap(select)(x, ranks), jax.vmap(select, (None, 0))(x[0], ranks)

    own, shared = jax.jit(found)(x, ranks)
    assert_same(own, np.take_along_axis(order_of(x, 2), ranks, 2))
    assert_same(shared, np.take_along_axis(order_of(x[:1], 2), ranks, 2))


@pytest.mark.parametrize("length", [1001, in_ci(1002)])
def test_operands_that_are_computed_in_the_same_jit(length):
    def picked(y):
        x = y * 1.37
        lower = jaxops.median(x, 1, mode="min")[0]
        return jaxops.sort(x), jaxops.topk(x, 4)[0], lower, jaxops.median(x, 1)

    y = normal(40, length)
    order = order_of(y * 1.37)
    values = np.take_along_axis(y * 1.37, order, 1).astype(float)
    low, high = values[:, (length - 1) // 2], values[:, length // 2]
    results, (gradient,) = run(with_gradients(picked), y)
    wanted = values, values[:, :-5:-1], low, (low + high) / 2
    for got, want in zip(results, wanted, strict=True):
        assert_close(got, want, 1e-6)
    cotangents = values.copy()
    cotangents[:, -4:] *= 2
    cotangents[:, (length - 1) // 2] += low + (low + high) / 4
    cotangents[:, length // 2] += (low + high) / 4
    assert_close(np.take_along_axis(np.asarray(gradient), order, 1), 1.37 * cotangents, atol=1e-7)


@needs_kernels
def test_a_sort_and_its_gradient_run_on_kernels():
    both, x = with_gradients(jax.vmap(jaxops.sort)), spec(1024, 2048)
    assert chosen(both, x) == {"stable_order.native", "gather.native", "scatter_add.native"}
    assert kernel_calls(both, x) == {"order": 1, "gather_rows": 1, "add_rows": 1}
    assert megabytes(both, x) < 9  # The indices.


@needs_kernels
def test_topk_copies_no_keys():
    assert "top_indices.native" in chosen(lambda x: jaxops.topk(x, 50), spec(256, 50_000))
    assert megabytes(lambda x: jaxops.topk(x, 50), spec(256, 50_000)) < 1
    assert scratch_megabytes(lambda x: jaxops.topk(x, 50), normal(1, 50_000)) < 1
