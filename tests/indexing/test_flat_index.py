"""Many indices are resolved and checked in one pass."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._steps.indexing.flattening import flat_index
from tests.helpers import assert_close, kernel_calls, names_of, needs_kernels, normal, on, run

COUNT = 70_001
LIMITS = np.iinfo(np.int32)


@on(*names_of(flat_index))
@pytest.mark.parametrize(
    "sizes", [(1000,), (7, 1), (5, 6, 7), (2, 3, 4, 5), (LIMITS.max,)], ids=str
)
def test_coordinates_at_and_beyond_both_ends(sizes):
    last = sizes[-1]
    edges = np.int32([-last, last - 1, last, -last - 1, LIMITS.min, LIMITS.max])
    valid = np.random.default_rng(0).integers(np.negative(sizes), sizes, (COUNT, len(sizes)))
    items = np.repeat(np.int32(valid)[None], len(edges), 0)
    items[:, -1, -1] = edges
    flat, is_faulty = run(jax.vmap(lambda x: flat_index(x, sizes=sizes, truncates=False)), items)
    want = np.ravel_multi_index(tuple(np.moveaxis(items % sizes, 2, 0)), sizes)
    want[2:, -1] = np.prod(sizes)
    np.testing.assert_array_equal(flat, want)
    assert is_faulty.tolist() == [False, False, True, True, True, True]


@on(*names_of(flat_index))
def test_bincount_cuts_large_ids_and_is_poisoned_by_impossible_ones():
    ids, weights = np.random.default_rng(0).integers(0, 12, (3, COUNT), np.int32), normal(COUNT)
    ids[:, -1] = LIMITS.max - 1, LIMITS.max, -1
    count = jax.vmap(lambda ids: jaxops.bincount(ids, weights, size=10))
    want = np.stack([[np.float64(weights)[row == i].sum() for i in range(10)] for row in ids])
    assert_close(run(count, ids), want * [[1], [np.nan], [np.nan]], atol=1e-3)
    with jaxops.check_indices(False):
        assert_close(run(count, ids), want, atol=1e-3)


WRITES = {
    "scatter_nd": lambda x, i: jaxops.scatter_nd(i.reshape(-1, 2), x[::2], [9, 9]),
    "put_along_axis": lambda x, i: jaxops.put_along_axis(x, i, x, 0, "add"),
    "bincount": lambda x, i: jaxops.bincount(i, x, size=9),
}


@needs_kernels
@pytest.mark.parametrize("op", WRITES)
def test_the_check_shares_the_pass_of_the_write(op):
    x, index = normal(2 * COUNT), np.zeros(2 * COUNT, np.int32)
    assert kernel_calls(WRITES[op], x, index)["flat_index"] == 1
    index[-1] = -3 * COUNT
    assert np.isnan(run(WRITES[op], x, index)).all()
