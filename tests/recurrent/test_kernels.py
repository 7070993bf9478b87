"""The kernels of the recurrent layers, against NumPy and against XLA's scan in float64."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._ops.recurrent.records import reference
from jaxops.nn import functional as F
from tests.helpers import assert_close, kernel_calls, nan, needs_kernels, normal, run
from tests.recurrent.test_hard_cases import BIASES, BOTH_WAYS, weights_for

pytestmark = needs_kernels

CELLS = {
    "lstm": ("lstm", {}),
    "gru": ("gru", {}),
    "tanh": ("simple_rnn", {}),
    "relu": ("simple_rnn", {"activation": "relu"}),
}


def assert_all_close(got, want, tolerance=2e-5):
    """Relative to each array's largest element."""
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        assert_close(a, b, 0, tolerance * np.nanmax(np.abs(b)))


def in_float64(function, *args):
    """The kernels take only float32, so this is XLA's scan."""
    with jax.enable_x64():
        return jax.tree.map(np.asarray, jax.jit(function)(*jax.tree.map(np.float64, args)))


def with_pullback(function):
    def both(*args):
        results, pullback = jax.vjp(function, *args)
        cotangents = jax.tree.map(lambda y: normal(*y.shape, dtype=y.dtype), results)
        return results, pullback(cotangents)

    return both


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("cell", "batch", "width"),
    [("lstm", 53, 19), ("lstm", 8, 131), ("gru", 7, 35), ("tanh", 1, 1), ("relu", 13, 16)],
)
def test_both_directions_with_lengths_and_computed_inputs(cell, batch, width):
    name, options = CELLS[cell]
    weights = weights_for(name, 3, width, suffixes=BOTH_WAYS, biases=BIASES)
    x, lengths = normal(batch, 5, 3), 5 - np.arange(batch) % 6
    h, c = normal(2, 2, batch, width, seed=1)
    states = (h, c) if name == "lstm" else h
    both = with_pullback(lambda x, *rest: getattr(F, name)(x * 1.37, *rest, lengths, **options))
    calls = kernel_calls(both, x, weights, states)
    assert (calls["recurrence"], calls["recurrence_vjp"]) == (2, 2)
    results, gradients = run(both, x, weights, states)
    assert_all_close(results, reference(name, x * 1.37, weights, states, lengths, **options))
    assert_all_close(gradients, in_float64(both, x, weights, states)[1])


@pytest.mark.sampled
@pytest.mark.parametrize("cell", CELLS)
def test_tiny_inputs_saturated_gates_and_nan(cell):
    name, options = CELLS[cell]
    sizes = [1e-30, 1e-10, 1e-3, 0.3, 3, 1e10, 1e30, nan]
    x, weights = (normal(8, 3, 2).T * sizes).T.astype(np.float32), weights_for(name, 2, 19)
    both = with_pullback(lambda x: getattr(F, name)(x, weights, **options)[0])
    with jaxops.use_implementation("native"):
        y, (dx,) = jax.jit(both)(x)
    want, (want_dx,) = (
        reference(name, x.astype(float), weights, **options)[0],
        in_float64(both, x)[1],
    )
    assert np.isnan(np.asarray(y)[-1]).all()
    assert_all_close([*y[:-1], *dx[:-1]], [*want[:-1], *want_dx[:-1]])


@pytest.mark.exhaustive
def test_mapped_sequences_take_one_scan_each_way():
    x, weights = normal(6, 2, 4, 3), weights_for("gru", 3, 65, biases=BIASES)
    both = jax.vmap(with_pullback(F.gru), (0, None))
    # An item alone has too few sequences for the kernels.
    assert kernel_calls(both, x, weights) == {"recurrence": 1, "recurrence_vjp": 1}
    assert_all_close(jax.jit(both)(x, weights), in_float64(both, x, weights))
