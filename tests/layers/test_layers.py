"""Embeddings, linear layers, bilinear forms and sequence masks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

from jaxops._ops.layers import dense
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    chosen,
    f32,
    grad_of_sum,
    in_ci,
    megabytes,
    mesh_of,
    nan,
    normal,
    on,
    spec,
    split,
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


def _large_linear(*rows):
    """Arguments of `linear`; and in float64 the result, and the gradients from it as cotangent."""
    args = normal(*rows, 65), normal(65, 70, seed=1), normal(70, seed=2)
    x, weight, bias = (a.astype(float) for a in args)
    y = x @ weight + bias
    flat = y.reshape(-1, 70)
    return args, [y, y @ weight.T, x.reshape(-1, 65).T @ flat, flat.sum(0)]


def _assert_all_close(found, wanted):
    for got, want in zip(jax.tree.leaves(found), wanted, strict=True):
        assert_close(got, want, 0, 1e-5 * abs(want).max())


@on("native", "matrices")
@pytest.mark.parametrize("rows", [(2, 5, 7), in_ci((67,)), in_ci((2, 3, 2, 3, 2))])
def test_a_large_linear_and_its_transpose(rows):
    (x, weight, bias), wanted = _large_linear(*rows)
    found = jax.jit(with_gradients(F.linear))(x, weight, bias)
    _assert_all_close(found, wanted)
    transpose = jax.linear_transpose(lambda *params: F.linear(x, *params), weight, bias)
    _assert_all_close(transpose(found[0]), wanted[2:])


@pytest.mark.exhaustive
@on("native", "matrices")
def test_an_ensemble_of_large_linears():
    args, wanted = _large_linear(64)
    x, weight, bias = (np.stack([a, a]) for a in args)
    x[1], bias[1] = -x[1], -bias[1]
    step = with_gradients(jax.vmap(F.linear))
    signs = -1, -1, 1, -1
    both = [np.stack([want, sign * want]) for want, sign in zip(wanted, signs, strict=True)]
    _assert_all_close(jax.jit(step)(x, weight, bias), both)
    assert "convolve.library" not in chosen(step, x, weight, bias, platform="cuda")


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_large_linear_gathers_no_sharded_axis_of_rows(kind):
    (x, weight, bias), _ = _large_linear(4, 4, 8)
    mesh = mesh_of(kind)
    with jax.set_mesh(mesh):
        for axis in (0, 2):
            args = split(mesh, x, axis), split(mesh, weight, None), split(mesh, bias, None)
            assert_gathers_nothing(with_gradients(F.linear), *args)
