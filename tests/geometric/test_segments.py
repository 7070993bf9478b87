"""Corner cases of the segment reductions, statistics and rankings."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops import geometric
from tests.helpers import assert_close, f32, grad_of_sum, inf, nan, run


def test_padding_and_empty_segments():
    assert geometric.segment_sum([1, 5], [0, -1], num_segments=2).tolist() == [1, 0]
    assert geometric.segment_max([-1.0, -2.0], [0, 2]).tolist() == [-1, 0, -2]
    assert geometric.segment_max([-inf], [0]).tolist() == [-inf]


def test_the_softmax_of_a_masked_segment():
    def softmax(x):
        return geometric.segment_softmax(x, [0, 0, 1])

    assert_close(softmax(f32([-inf, -inf, 0])), [0, 0, 1])
    assert_close(jax.jacrev(softmax)(f32([-inf, -inf, 0])), np.zeros((3, 3)))


def test_statistics_keep_small_beside_large():
    ids = np.int32([0, 0, 1, 1, 2, 2])
    spread = f32([3e38, -3e38, 1e-25, -1e-25, 1e6, 1e6 + 1])
    assert_close(geometric.segment_std(spread, ids), [3e38, 1e-25, 0.5])
    logits = f32([0, -20, -inf, -inf, inf, 1])
    assert_close(geometric.segment_logsumexp(logits, ids), [2.0611537e-9, -inf, inf])
    gradients = grad_of_sum(lambda x: geometric.segment_logsumexp(x, ids), logits)
    assert_close(gradients, [1, 2.0611537e-9, 0, 0, 1, 0])


@pytest.mark.sampled
@pytest.mark.usefixtures("either_choice")
def test_equal_rows_computed_in_the_same_jit_have_zero_std():
    ids, x = (np.arange(30_000, dtype=np.int32) % 9).clip(0, 2) - 1, np.full((30_000, 2), f32(0.1))
    x[ids < 0] = nan
    total = jax.value_and_grad(
        lambda x: geometric.segment_std(x * 1.37, ids, num_segments=99).sum()
    )
    assert not any(np.asarray(part).any() for part in run(total, x))


def test_the_first_of_tied_rows_gets_the_gradient():
    x, ids = f32([2, -0.0, 2, 0, nan, 2]), np.int32([0, 1, 0, 1, -1, 0])
    assert geometric.segment_topk(x, ids, 2)[1].tolist() == [[0, 2], [1, 3]]
    assert_close(grad_of_sum(lambda x: geometric.segment_topk(x, ids, 1)[0], x), [1, 1, 0, 0, 0, 0])
    assert geometric.segment_argmin(jnp.asarray(x), ids).tolist() == [0, 1]
