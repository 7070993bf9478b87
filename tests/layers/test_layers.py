"""Embeddings, bilinear forms and sequence masks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._ops.layers import dense
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    f32,
    grad_of_sum,
    megabytes,
    nan,
    normal,
    spec,
    with_gradients,
)


def test_a_gradient_by_frequency_and_none_for_padding():
    def rows(table):
        return F.embedding([0, 0, 0, 1, 2], table, padding_idx=-1, scale_grad_by_freq=True)

    table = f32([[1], [2], [nan]])
    assert_close(rows(table)[:, 0], [1, 1, 1, 2, 0])
    assert_close(grad_of_sum(rows, table)[:, 0], [1, 1, 0])


@pytest.mark.parametrize("max_norm", [0, 1])
def test_rows_are_rescaled_to_max_norm(max_norm):
    assert_close(
        F.embedding([0], [[3.0, 4]], max_norm=max_norm), [[0.6 * max_norm, 0.8 * max_norm]]
    )


def test_bilinear_in_uneven_chunks(monkeypatch):
    monkeypatch.setattr(dense, "_CHUNK_ELEMENTS", 3 * 5 * 2)
    x1, x2, weight = normal(5, 4), normal(5, 2, seed=1), normal(7, 4, 2, seed=2)
    program = jax.jit(with_gradients(F.bilinear))
    assert "while" in program.lower(x1, x2, weight).as_text()
    y, gradients = program(x1, x2, weight)
    want = np.einsum("ni,kij,nj->nk", x1, weight, x2, dtype=float)
    assert_close(y, want, atol=1e-5)
    assert_close(gradients[0], np.einsum("nk,kij,nj->ni", want, weight, x2), atol=1e-4)
    assert_close(gradients[1], np.einsum("nk,kij,ni->nj", want, weight, x1), atol=1e-4)
    assert_close(gradients[2], np.einsum("nk,ni,nj->kij", want, x1, x2), atol=1e-4)


def test_bilinear_holds_no_array_of_batch_by_outputs_by_features():
    x = spec(8192, 256)  # Such an array would take 2,147 MB.
    assert megabytes(with_gradients(F.bilinear), x, x, spec(256, 256, 256)) < 300


def test_bilinear_in_float16_does_not_overflow_halfway():
    large, small = np.full((1, 1), 1024, np.float16), np.full((1, 1), 1 / 1024, np.float16)
    assert F.bilinear(small, large, large[None]).tolist() == [[1024]]


def test_a_mask_that_is_longer_than_the_dtype_of_the_lengths_can_count():
    lengths = [np.int8(127), np.uint32(2**32 - 1), jnp.bfloat16(258), 2.5, -1]
    counts = jax.jit(lambda xs: [F.sequence_mask(x, 300).sum() for x in xs])(lengths)
    assert list(map(int, counts)) == [127, 300, 258, 3, 0]


def test_maxlen_is_inferred_only_from_concrete_lengths():
    assert jax.jit(lambda: F.sequence_mask([1, 2], dtype=bool))().tolist() == [[1, 0], [1, 1]]
    assert F.sequence_mask([]).shape == (0, 0)
    assert F.sequence_mask([-3], -1).shape == (1, 0)
    with pytest.raises(TypeError, match=r"sequence_mask: .* Pass maxlen="):
        jax.jit(F.sequence_mask)(np.arange(2))
