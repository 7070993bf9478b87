"""Padding, the forms of weights, dropout, run-time faults and cost of the recurrent layers."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops._core.records import Call
from jaxops._ops.recurrent.records import drawn_weights, reference
from jaxops.nn import functional as F
from tests.helpers import (
    assert_close,
    exported,
    inf,
    lowered,
    megabytes,
    nan,
    normal,
    on,
    run_checks,
    spec,
)

BOTH_WAYS = ("", "_reverse")
BIASES = ("bias_ih", "bias_hh")


def weights_for(name, features, hidden, **layout):
    (weights,), _ = Call(drawn_weights(name, features, hidden, **layout)).draw()
    return {key: w.astype(np.float32) for key, w in weights.items()}


def assert_trees_close(got, want, atol=1e-6):
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert_close(a, b, atol=atol)


@pytest.mark.sampled
@pytest.mark.parametrize("name", ["lstm", "gru", "simple_rnn"])
@on("native", "plain")
def test_padding_reaches_no_value_and_no_gradient(name):
    weights = weights_for(name, 2, 3, suffixes=BOTH_WAYS, biases=BIASES, layers=1 + (name == "gru"))
    x, lengths = normal(3, 4, 2), np.array([2, 4, 0])
    is_valid = (np.arange(4) < lengths[:, None])[..., None]

    @jax.jit
    def with_padding(fill):
        results, pull_back = jax.vjp(
            lambda x, weights: getattr(F, name)(x, weights, None, lengths),
            jnp.where(is_valid, x, fill),
            weights,
        )
        return results, pull_back((jnp.where(is_valid, results[0], fill), results[1]))

    results, gradients = with_padding(0.0)
    assert_trees_close(results, reference(name, x, weights, None, lengths))
    assert not np.where(is_valid, 0, gradients[0]).any()
    for fill in (nan, inf, 1e30):
        assert_trees_close(with_padding(fill), (results, gradients), atol=0)


def test_names_by_cell_win_over_the_flat_names_that_paddle_misplaces():
    flat = weights_for("lstm", 2, 3, layers=2, biases=BIASES, proj_size=2)
    by_cell = {f"{key[-1]}.cell.{key[:-3]}": w for key, w in flat.items()}
    state_dict = {"weight_ih_l1": flat["weight_ho_l0"], "bias_ih_l0": np.ones(12)} | by_cell
    x = normal(2, 3, 2)
    assert_trees_close(F.lstm(x, state_dict), reference("lstm", x, flat))
    del state_dict["0.cell.bias_ih"]
    with pytest.raises(ValueError, match="holds 'bias_ih_l0', but names its other arrays by cell"):
        F.lstm(x, state_dict)
    with pytest.raises(ValueError, match=r"holds both '0.cell.bias_hh' and '0.cell_fw.bias_hh'"):
        F.lstm(x, by_cell | {"0.cell_fw.bias_hh": np.ones(12)})


def test_dropout_acts_only_between_layers():
    # Each layer passes its input on, so the outputs show the mask.
    weights = {
        f"weight_{part}_l{layer}": np.eye(8) * (part == "ih")
        for part in ("ih", "hh")
        for layer in range(3)
    }

    def run(**options):
        return F.simple_rnn(np.ones((50, 10, 8)), weights, activation="relu", **options)

    outputs, final = map(np.asarray, run(dropout=0.5, key=jax.random.key(0)))
    assert [np.unique(h).tolist() for h in final] == [[1], [0, 2], [0, 4]]
    assert abs((outputs > 0).mean() - 0.25) < 0.03  # The two masks are independent.
    assert (outputs != np.asarray(run(dropout=0.5, key=jax.random.key(1))[0])).any()
    assert (np.asarray(run(dropout=0.5, training=False)[0]) == 1).all()


@on("native", "plain")
def test_a_traced_length_out_of_range_spoils_its_sequence_alone():
    x, weights = normal(3, 2, 2), weights_for("gru", 2, 3)
    run = jax.jit(lambda lengths: F.gru(x, weights, None, lengths))
    outputs, h = map(np.asarray, run(np.array([-1, 1, 3])))
    assert np.isnan(outputs[::2]).all()
    assert np.isnan(h[:, ::2]).all()
    assert_close(outputs[1:2], reference("gru", x[1:2], weights, None, [1])[0], atol=1e-6)
    failures = (jax.errors.JaxRuntimeError, ValueError)
    with jaxops.check_indices(), pytest.raises(failures, match="gru: sequence_length holds 3"):
        jax.block_until_ready(run(np.array([0, 1, 3])))


@pytest.mark.exhaustive
def test_a_half_type_does_not_stall_a_long_sum():
    """In bfloat16, 256 + 1 is 256."""
    one = jnp.ones((1, 1), jnp.bfloat16)
    weights = {"weight_ih_l0": one, "weight_hh_l0": one}
    _, h = F.simple_rnn(jnp.ones((1, 1024, 1), one.dtype), weights, activation="relu")
    assert (h.dtype, h.item()) == (one.dtype, 1024)


@pytest.mark.exhaustive
def test_an_export_takes_any_number_of_time_steps():
    weights = weights_for("lstm", 2, 3, suffixes=BOTH_WAYS)
    run = exported(
        lambda x, lengths: F.lstm(x, weights, None, lengths),
        ("b, t, 2", np.float32),
        ("b", np.int32),
    )
    x, lengths = normal(2, 5, 2), np.array([5, 3], np.int32)
    assert_trees_close(run(x, lengths), reference("lstm", x, weights, None, lengths))


def gradients(x, weights):
    return jax.grad(lambda *args: jnp.square(F.lstm(*args)[0]).sum(), (0, 1))(x, weights)


WIDE = {"weight_ih_l0": spec(1024, 256), "weight_hh_l0": spec(1024, 256), "bias_ih_l0": spec(1024)}


@on("plain")
def test_a_longer_sequence_makes_no_longer_program():
    short, long = (lowered(gradients, spec(32, time, 256), WIDE) for time in (100, 10_000))
    for word in ("stablehlo.while", "stablehlo.dot_general"):
        assert short.count(word) == long.count(word)
    assert long.count("stablehlo.while") == 2


@pytest.mark.exhaustive
def test_training_keeps_a_few_copies_of_the_gates():
    assert megabytes(gradients, spec(32, 100, 256), WIDE) < 60  # The gates take 13 MB.


@pytest.mark.exhaustive
def test_mapped_sequences_share_the_weights_and_their_gradient():
    def mapped_gradient(x, weights):
        outputs = jax.vmap(lambda x, weights: F.lstm(x[None], weights)[0], (0, None))
        return jax.grad(lambda weights: jnp.square(outputs(x, weights)).sum())(weights)

    assert megabytes(mapped_gradient, spec(512, 2, 256), WIDE) < 40  # The weights take 2 MB.
    x, weights = normal(64, 2, 32), weights_for("lstm", 32, 32, biases=BIASES)
    assert_trees_close(
        jax.jit(mapped_gradient)(x, weights), jax.jit(gradients)(x, weights)[1], atol=1e-4
    )


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_second_derivatives_with_biases_and_a_projection(name):
    weights = weights_for(name, 2, 3, biases=BIASES, proj_size=2 * (name == "lstm"))
    call = Call(normal(2, 3, 2), weights, None, np.array([3, 1]))
    run_checks(getattr(F, name), None, call, "hessian")


def test_weights_in_the_layout_of_another_library_are_explained():
    x, weights = normal(2, 3, 2), weights_for("lstm", 2, 3)
    with pytest.raises(ValueError, match=r"\(4 \* hidden, hidden\).*got \(3, 12\). Is it transp"):
        F.lstm(x, {name: w.T for name, w in weights.items()})
    with pytest.raises(ValueError, match="Transpose PyTorch's weight_hr"):
        F.lstm(x, weights | {"weight_hr_l0": np.ones((2, 3))})
