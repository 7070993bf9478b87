"""The elementwise part of one time step, for each kind of recurrent layer."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxops._numerics.piecewise import positive_part

# The hidden state and, in an LSTM, the cell state.
State = tuple[Array, ...]


class Cell(NamedTuple):
    """A kind of recurrent layer.

    Attributes:
        update: `update(state, *terms)` gives the next state. The terms are the affine maps of the
            input and of the hidden state, each of shape (batch, gates * hidden).
        gates: How many blocks of `hidden` rows each weight has.
        states: How many arrays the state has.
        adds_terms: Whether `update` takes just the sum of the two terms.
    """

    update: Callable[..., State]
    gates: int
    states: int = 1
    adds_terms: bool = True


def _lstm(state: State, gates: Array) -> State:
    admit, forget, candidate, emit = jnp.split(gates, 4, axis=1)
    cell = lax.logistic(forget) * state[1] + lax.logistic(admit) * jnp.tanh(candidate)
    return lax.logistic(emit) * jnp.tanh(cell), cell


def _gru(state: State, of_input: Array, of_state: Array) -> State:
    x_reset, x_keep, x_candidate = jnp.split(of_input, 3, axis=1)
    h_reset, h_keep, h_candidate = jnp.split(of_state, 3, axis=1)
    keep = lax.logistic(x_keep + h_keep)
    candidate = jnp.tanh(x_candidate + lax.logistic(x_reset + h_reset) * h_candidate)
    return (keep * state[0] + (1 - keep) * candidate,)


CELLS = {
    "lstm": Cell(_lstm, gates=4, states=2),
    "gru": Cell(_gru, gates=3, adds_terms=False),
    "tanh": Cell(lambda _, total: (jnp.tanh(total),), gates=1),
    "relu": Cell(lambda _, total: (positive_part(total),), gates=1),
}
