"""Results whose sizes depend on values: exact eagerly, and padded or refused under jit."""

import jax
import numpy as np
import pytest

from tests.models.saved import assert_as_in_paddle, load, numbered

KEEP_TOP_K = 7


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["sized/detector", "sized/paths"])
def test_eager_results_have_paddles_sizes(name):
    model, answers = load(name)
    outputs = model(*numbered(answers, "input"))
    for got, want in zip(outputs, numbered(answers, "output"), strict=True):
        assert_as_in_paddle(got, want)


def test_suppression_under_jit_pads_each_image():
    model, answers = load("sized/detector")
    outputs = jax.jit(model.apply)(model.params, *numbered(answers, "input"))
    wanted = numbered(answers, "output")
    for first in (0, 3):
        rows, index, counts = map(np.asarray, outputs[first : first + 3])
        is_real = (np.arange(KEEP_TOP_K) < counts[:, None]).ravel()
        for got, want in zip((rows[is_real], index[is_real], counts), wanted[first:], strict=False):
            assert_as_in_paddle(got, want)
        assert np.unique(rows[~is_real], axis=0).tolist() == [[-1, 0, 0, 0, 0, 0]]
        assert (index[~is_real] == -1).all()


def test_suppression_takes_a_symbolic_batch():
    model, answers = load("sized/detector")
    (batch,) = jax.export.symbolic_shape("batch")
    inputs = [
        jax.ShapeDtypeStruct((batch, *x.shape[1:]), x.dtype) for x in numbered(answers, "input")
    ]
    rows, _, counts, *_ = jax.eval_shape(model.apply, model.params, *inputs)
    assert (rows.shape, counts.shape) == ((batch * KEEP_TOP_K, 6), (batch,))


def test_other_sizes_under_jit_name_the_op_and_the_way_out():
    model, answers = load("sized/paths")
    with pytest.raises(ValueError, match=r"op unique .* Call the model without"):
        jax.eval_shape(model.apply, model.params, *numbered(answers, "input"))
