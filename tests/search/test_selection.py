"""NaN, infinities, signed zeros and ties in `kthvalue`, `mode`, `isin` and `unique_consecutive`."""

import jax
import numpy as np
import pytest

import jaxops
from tests.helpers import (
    assert_close,
    exported,
    f32,
    grad_of_sum,
    inf,
    lowered,
    megabytes,
    nan,
    normal,
    spec,
)

SPECIAL = f32([1, -nan, 0.0, -inf, -0.0, 1, inf, nan, 1])


def test_the_kth_value_is_the_one_that_a_stable_sort_gives():
    found = jax.jit(lambda x: [jaxops.kthvalue(x, k) for k in (1, 3, 5, 7, 9)])(SPECIAL)
    order = np.argsort(SPECIAL, stable=True)[::2]
    assert [int(index) for _, index in found] == order.tolist()
    assert f32([value for value, _ in found]).tobytes() == SPECIAL[order].tobytes()


def test_the_mode_is_the_last_of_the_smallest_most_frequent_value():
    x = f32([[2, 0.0, 2, -0.0, 7], [nan, nan, 5, nan, inf], [inf, 3, inf, 3, inf], [nan] * 5])
    values, indices = jaxops.mode(x)
    assert_close(values, [0, 5, inf, nan])
    assert indices.tolist() == [3, 2, 4, 0]
    assert_close(grad_of_sum(lambda x: jaxops.mode(x)[0], x), np.eye(5)[[3, 2, 4, 0]])
    assert [int(a) for a in jaxops.mode(np.int32([2**31 - 1, 0, 2**31 - 1]))] == [2**31 - 1, 2]


def test_membership_by_comparing_and_by_searching():
    x = np.concatenate([SPECIAL, np.round(9 * normal(50))])
    few = f32([-0.0, nan, inf, 4])
    many = np.concatenate([few, np.arange(2, 90, 2, np.float32)])
    pairs = [(x, few), (x, many), (x[:8], many), (x, -many), (x, many[:0])]
    found = jax.jit(lambda pairs: [jaxops.isin(*pair, assume_unique=True) for pair in pairs])(pairs)
    for got, pair in zip(found, pairs, strict=True):
        assert got.tolist() == np.isin(*pair).tolist()
    ids = np.int32(2**31 - 1 - np.arange(80))
    assert jaxops.isin(ids, ids[::2]).tolist() == [True, False] * 40


def test_membership_never_compares_all_pairs():
    each = jax.vmap(jaxops.isin, (0, None))
    for function in (jaxops.isin, each):
        assert "jaxops.stable_order." in lowered(function, spec(10**6), spec(10**6))
        assert megabytes(function, spec(10**6), spec(10**6)) < 50


def test_runs_of_nan_and_of_zeros():
    x = f32([-0.0, 0.0, nan, nan, inf, inf, 0])
    values, inverse, counts = jaxops.unique_consecutive(x, True, True)
    assert np.asarray(values).tobytes() == x[[0, 2, 3, 4, 6]].tobytes()
    assert (inverse.tolist(), counts.tolist()) == ([0, 0, 1, 2, 3, 3, 4], [2, 1, 1, 2, 1])


def test_traced_runs_need_a_size():
    def runs(x, size):
        return jaxops.unique_consecutive(x, False, True, size=size, fill_value=9)

    x = np.int32([4, 4, 1, 4, 4, 4])
    cut, padded = jax.jit(lambda x: (runs(x, 2), runs(x, 4)))(x)
    assert [a.tolist() for a in (*cut, *padded)] == [[4, 1], [2, 1], [4, 1, 4, 9], [2, 1, 3, 0]]
    assert jax.jit(lambda: jaxops.unique_consecutive(x))().tolist() == [4, 1, 4]
    with pytest.raises(TypeError, match=r"unique_consecutive: .*size"):
        jax.jit(jaxops.unique_consecutive)(x)


@pytest.mark.exhaustive
def test_a_symbolic_axis():
    def found(x, q):
        return jaxops.kthvalue(x, 1), jaxops.quantile(x, q), jaxops.isin(x, 2 * x)

    x = f32([4, 1, 3, 2, 0.5])
    kth, middle, is_double = exported(found, ("n", np.float32), ("", np.float32))(x, f32(0.625))
    assert ([a.item() for a in kth], middle) == ([0.5, 4], 2.5)
    assert is_double.tolist() == [True, True, False, True, False]
