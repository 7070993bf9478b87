"""Traced counts whose sum wraps around must not pass for counts that fit."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops import geometric
from jaxops._ops.shape.runs import saturating_sum
from tests.helpers import f32

HIGHEST = 2**31 - 1


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_a_sum_saturates_exactly_at_the_highest_value(dtype):
    top = int(np.iinfo(dtype).max)
    rows = [[0, 0, 0], [top - 3, 1, 1], [top - 1, 1, 0], [top, 1, 0], [top, top, 6], [top] * 3]
    with jax.enable_x64(dtype == np.int64):
        found = jax.jit(jax.vmap(saturating_sum))(np.array(rows, dtype))
    assert found.tolist() == [min(sum(row), top) for row in rows]


@pytest.mark.parametrize("repeats", [[HIGHEST, HIGHEST, 6, 0], 2**30 + 1], ids=["each", "all"])
def test_repeats_that_wrap_to_the_output_size(repeats):
    repeat = jax.jit(lambda r: jaxops.repeat_interleave(f32([1, 2, 3, 4]), r, output_size=4))
    assert np.isnan(repeat(np.int32(repeats))).all()


def test_neighbours_of_a_hub_that_is_sampled_many_times():
    sample = jax.jit(lambda row, nodes: geometric.sample_neighbors(row, [0, 2**16], nodes, size=4))
    assert sample(np.arange(2**16), np.zeros(40_000, np.int32))[0].tolist() == [HIGHEST] * 4


@pytest.mark.exhaustive
def test_counts_of_neighbours_that_wrap_to_zero():
    nodes = np.arange(2**16)
    sources = jax.jit(geometric.reindex_graph)(nodes, nodes, np.full(2**16, 2**16))[0]
    assert (np.asarray(sources) == HIGHEST).all()
