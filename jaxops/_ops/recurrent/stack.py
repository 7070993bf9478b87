"""What the recurrent ops share: checking arguments, and running layer after layer."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    as_flag,
    as_fraction,
    as_real_array,
)
from jaxops._core.asserts import assert_rank, assert_shape
from jaxops._core.dtypes import DType, cast, common_float_dtype, widen_to_float
from jaxops._core.lengths import as_lengths, is_bad_length, is_within
from jaxops._core.sizes import Shape, Size
from jaxops._core.staging import compiled
from jaxops._numerics.workarounds import force_rounding
from jaxops._ops.layers.dropout import as_dropout_key, drop
from jaxops._ops.recurrent.cells import CELLS, State
from jaxops._ops.recurrent.recurrence import recurrence
from jaxops._ops.recurrent.weights import WHY_REAL, Weights, as_layers


def run_stack(
    kind: str,
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    states: Mapping[str, ArrayLike] | None,
    sequence_length: ArrayLike | None,
    time_major: bool,
    dropout: float,
    training: bool,
    key: Any,
) -> tuple[Array, State]:
    """The outputs and final states of layers of `CELLS[kind]`. `states` are named for errors."""
    x, time_major = as_real_array(inputs, "inputs", WHY_REAL), as_flag(time_major, "time_major")
    assert_rank(x, "inputs", 3)
    time, batch = x.shape[:2] if time_major else x.shape[1::-1]
    layers = as_layers(weights, CELLS[kind], x.shape[2])
    initial = lengths = None
    if states is not None:
        initial = tuple(as_real_array(state, name, WHY_REAL) for name, state in states.items())
        shapes = _state_shapes(kind, layers, batch)
        for name, state, shape in zip(states, initial, shapes, strict=True):
            assert_shape(state, name, shape, "for (layers * directions, batch, size)")
    if sequence_length is not None:
        lengths = as_lengths(sequence_length, "sequence_length", batch, time, "inputs")
    dropout = as_fraction(dropout, "dropout")
    dropout = dropout if as_flag(training, "training") and len(layers) > 1 else 0.0
    return _stack(
        x,
        layers,
        initial,
        lengths,
        as_dropout_key(key, "key") if dropout else None,
        kind=kind,
        time_major=time_major,
        dropout=dropout,
        dtype=common_float_dtype(*jax.tree.leaves((x, layers, initial))),
    )


def _state_shapes(kind: str, layers: list[list[Weights]], batch: Size) -> list[Shape]:
    cell, (rows, width) = CELLS[kind], layers[0][0].weight_hh.shape
    sizes = (width, rows // cell.gates)[: cell.states]
    return [(len(layers) * len(layers[0]), batch, size) for size in sizes]


@compiled
def _stack(
    x: Array,
    layers: list[list[Weights]],
    initial: State | None,
    lengths: Array | None,
    key: Array | None,
    *,
    kind: str,
    time_major: bool,
    dropout: float,
    dtype: DType,
) -> tuple[Array, State]:
    x, layers, initial = jax.tree.map(
        lambda a: widen_to_float(force_rounding(a), dtype), (x, layers, initial)
    )
    x = x if time_major else x.swapaxes(0, 1)
    time, batch = x.shape[:2]
    if initial is None:
        initial = tuple(jnp.zeros(shape, x.dtype) for shape in _state_shapes(kind, layers, batch))
    is_valid = None
    if lengths is not None:
        # A sequence of a bad length starts from NaN and has no padding, so all it gives is NaN.
        is_bad = is_bad_length(lengths, time)[None, :, None]
        initial = tuple(jnp.where(is_bad, jnp.nan, state) for state in initial)
        is_valid = is_within(lengths, time)[..., None] | is_bad
        x = jnp.where(is_valid, x, 0)
    finals: list[State] = []
    for number, directions in enumerate(layers):
        if number and key is not None:
            x = drop(x, jax.random.fold_in(key, number), dropout, x.shape)
        outputs = []
        for direction, weights in enumerate(directions):
            start = tuple(state[len(finals)] for state in initial)
            run = recurrence(x, is_valid, start, weights, kind=kind, reverse=direction == 1)
            outputs.append(run.outputs)
            finals.append(run.final)
        x = jnp.concatenate(outputs, axis=2)
    final = tuple(cast(jnp.stack(states), dtype) for states in zip(*finals, strict=True))
    return cast(x if time_major else x.swapaxes(0, 1), dtype), final
