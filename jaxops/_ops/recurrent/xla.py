"""The scans of a recurrent layer in XLA. `recurrence.py` describes their arrays."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._ops.recurrent.cells import CELLS, State
from jaxops._ops.recurrent.products import product_over_time
from jaxops._ops.recurrent.weights import Weights


class Run(NamedTuple):
    """The step's results. The last two have a row for each time step, for the backward pass."""

    outputs: Array
    final: State
    before: State
    terms: tuple[Array, ...]


def _where_valid(is_valid: Array | None, new: Any, old: Any = None) -> Any:
    """The pytree `new`, with `old` or zeros for padding."""
    if is_valid is None:
        return new
    old = jax.tree.map(jnp.zeros_like, new) if old is None else old
    return jax.tree.map(functools.partial(jnp.where, is_valid), new, old)


def plus(values: Any, others: Any) -> Any:
    """The sum of two pytrees. In `others`, None stands for zeros."""
    return jax.tree.map(lambda x, other: x if other is None else x + other, values, others)


def _biased(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + bias[None]


def scan(
    x: Array, is_valid: Array | None, initial: State, weights: Weights, *, kind: str, reverse: bool
) -> Run:
    """The step `recurrence`."""
    cell, recurrent = CELLS[kind], weights.weight_hh.T

    def advance(state: State, now: Any) -> tuple[State, Any]:
        of_input, is_valid = now
        both = _biased(of_input, weights.bias_ih), _biased(state[0] @ recurrent, weights.bias_hh)
        terms = (both[0] + both[1],) if cell.adds_terms else both
        hidden, *rest = cell.update(state, *terms)
        hidden = hidden if weights.weight_ho is None else hidden @ weights.weight_ho
        after = _where_valid(is_valid, (hidden, *rest), state)
        return after, (_where_valid(is_valid, after[0]), state, terms)

    sequence = product_over_time(x, weights.weight_ih, None), is_valid
    final, (outputs, before, terms) = lax.scan(advance, initial, sequence, reverse=reverse)
    return Run(outputs, final, before, terms)


def scan_backwards(
    g: Run, run: Run, is_valid: Array | None, weights: Weights, *, kind: str, reverse: bool
) -> Any:
    """The step `recurrence_vjp`."""
    projection = weights.weight_ho

    def retreat(d_after: State, now: Any) -> tuple[State, Any]:
        is_valid, state, terms, (d_output, d_saved_state, d_saved_terms) = now
        d_hidden, *d_rest = _where_valid(is_valid, (plus(d_after[0], d_output), *d_after[1:]))
        new, pull_back = jax.vjp(CELLS[kind].update, state, *terms)
        d_new = d_hidden if projection is None else d_hidden @ projection.T
        d_state, *d_terms = pull_back((d_new, *d_rest))
        d_terms = plus(d_terms, list(d_saved_terms))
        d_state = plus(_where_valid(is_valid, d_state, d_after), d_saved_state)
        d_state = (d_state[0] + d_terms[-1] @ weights.weight_hh, *d_state[1:])
        return d_state, (d_terms, None if projection is None else (new[0], d_hidden))

    sequence = is_valid, run.before, run.terms, (g.outputs, g.before, g.terms)
    d_initial, (d_terms, projected) = lax.scan(retreat, g.final, sequence, reverse=not reverse)
    return tuple(d_terms), d_initial, projected
