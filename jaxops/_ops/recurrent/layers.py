"""`lstm`, `gru` and `simple_rnn`, which take the weights of Paddle's recurrent layers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from jax import Array

from jaxops._core.arguments import ArrayLike, as_option, describe
from jaxops._core.errors import error, op
from jaxops._ops.recurrent.stack import run_stack


@op
def lstm(
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: Sequence[ArrayLike] | None = None,
    sequence_length: ArrayLike | None = None,
    *,
    time_major: bool = False,
    dropout: float = 0,
    training: bool = True,
    key: Array | None = None,
    name: str | None = None,
) -> tuple[Array, tuple[Array, Array]]:
    """What Paddle's layer `nn.LSTM` computes, from its `state_dict`.

    The weights decide the number of layers, the directions and the projection. Below, `width` is
    `proj_size` if there is a projection, and otherwise `hidden`. Any size may be 0; with no time
    steps, the final states are the initial ones. Half types are computed in float32.

    Args:
        inputs: A real array of shape (batch, time, features).
        weights: A dict that has, for each layer and direction, `weight_ih` of shape
            (4 * hidden, the layer's input features) and `weight_hh` of shape (4 * hidden, width).
            It may have `bias_ih` and `bias_hh` of shape (4 * hidden,), and the projection
            `weight_ho` of shape (hidden, width). The gates are input, forget, cell and output.
            Names are flat, as in "weight_ih_l0" and "bias_hh_l1_reverse", or by cell, as in
            "0.cell.weight_ih" and "1.cell_bw.bias_hh". A `state_dict` has both kinds; then only
            those by cell are read, and get gradients.
        initial_states: None for zeros, or the pair (h, c), of shapes
            (layers * directions, batch, width) and (layers * directions, batch, hidden).
        sequence_length: None, or integers of shape (batch,), from 0 to time. Later time steps are
            padding: they may hold NaN, their outputs are 0, and the reverse direction starts before
            them. A traced length out of range gives NaN for that sequence.
        time_major: Static. Whether the inputs and outputs have time first and batch second.
        dropout: Static. The probability of dropping an element between two layers, if `training`.
        training: Static.
        key: The random key, which dropout needs.

    Returns:
        The last layer's outputs, of shape (batch, time, directions * width), and the final states,
        in the form of `initial_states`.

    Examples:
        >>> weights = {"weight_ih_l0": jnp.ones((4 * 5, 3)), "weight_hh_l0": jnp.ones((4 * 5, 5))}
        >>> x = jnp.ones((2, 7, 3))
        >>> outputs, (h, c) = jaxops.nn.functional.lstm(x, weights, sequence_length=[7, 4])
        >>> outputs.shape, h.shape
        ((2, 7, 5), (1, 2, 5))
        >>> bool((outputs[1, 3] == h[0, 1]).all()), bool((outputs[1, 4:] == 0).all())
        (True, True)
    """
    states = None
    if initial_states is not None:
        if not isinstance(initial_states, (list, tuple)) or len(initial_states) != 2:
            raise error(
                TypeError,
                f"initial_states must be the pair (h, c), got {describe(initial_states)}.",
            )
        states = {f"initial_states[{i}]": state for i, state in enumerate(initial_states)}
    options = time_major, dropout, training, key
    outputs, (h, c) = run_stack("lstm", inputs, weights, states, sequence_length, *options)
    return outputs, (h, c)


@op
def gru(
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: ArrayLike | None = None,
    sequence_length: ArrayLike | None = None,
    *,
    time_major: bool = False,
    dropout: float = 0,
    training: bool = True,
    key: Array | None = None,
    name: str | None = None,
) -> tuple[Array, Array]:
    """What Paddle's layer `nn.GRU` computes, from its `state_dict`.

    As in PyTorch, the reset gate scales the hidden state's term after its product and its bias.
    Any size may be 0.

    Args:
        inputs: A real array of shape (batch, time, features).
        weights: As in `lstm`, but with 3 * hidden rows, for the reset gate, the update gate and
            the candidate, and with no projection.
        initial_states: None for zeros, or an array of shape (layers * directions, batch, hidden).
        sequence_length: None, or integers of shape (batch,). Later time steps are padding, as in
            `lstm`.
        time_major: Static. Whether the inputs and outputs have time first and batch second.
        dropout: Static. The probability of dropping an element between two layers, if `training`.
        training: Static.
        key: The random key, which dropout needs.

    Returns:
        The last layer's outputs, of shape (batch, time, directions * hidden), and the final states.

    Examples:
        >>> weights = {"weight_ih_l0": jnp.zeros((3, 1)), "weight_hh_l0": jnp.zeros((3, 1))}
        >>> outputs, h = jaxops.nn.functional.gru(jnp.ones((1, 3, 1)), weights, [[[8.0]]])
        >>> outputs.tolist()  # An update gate of 1/2, and a candidate of 0.
        [[[4.0], [2.0], [1.0]]]
    """
    states = None if initial_states is None else {"initial_states": initial_states}
    options = time_major, dropout, training, key
    outputs, (h,) = run_stack("gru", inputs, weights, states, sequence_length, *options)
    return outputs, h


@op
def simple_rnn(
    inputs: ArrayLike,
    weights: Mapping[str, ArrayLike],
    initial_states: ArrayLike | None = None,
    sequence_length: ArrayLike | None = None,
    *,
    activation: str = "tanh",
    time_major: bool = False,
    dropout: float = 0,
    training: bool = True,
    key: Array | None = None,
    name: str | None = None,
) -> tuple[Array, Array]:
    """What Paddle's layer `nn.SimpleRNN` computes, from its `state_dict`.

    Each time step is `h = activation(weight_ih @ x + bias_ih + weight_hh @ h + bias_hh)`. Any size
    may be 0.

    Args:
        inputs: A real array of shape (batch, time, features).
        weights: As in `lstm`, but with `hidden` rows and no projection.
        initial_states: None for zeros, or an array of shape (layers * directions, batch, hidden).
        sequence_length: None, or integers of shape (batch,). Later time steps are padding, as in
            `lstm`.
        activation: Static. "tanh" or "relu".
        time_major: Static. Whether the inputs and outputs have time first and batch second.
        dropout: Static. The probability of dropping an element between two layers, if `training`.
        training: Static.
        key: The random key, which dropout needs.

    Returns:
        The last layer's outputs, of shape (batch, time, directions * hidden), and the final states.

    Examples:
        >>> weights = {"weight_ih_l0": [[1.0]], "weight_hh_l0": [[2.0]]}
        >>> x = jnp.ones((1, 3, 1))
        >>> jaxops.nn.functional.simple_rnn(x, weights, activation="relu")[0].tolist()
        [[[1.0], [3.0], [7.0]]]
    """
    kind = as_option(activation, "activation", ("tanh", "relu"))
    states = None if initial_states is None else {"initial_states": initial_states}
    options = time_major, dropout, training, key
    outputs, (h,) = run_stack(kind, inputs, weights, states, sequence_length, *options)
    return outputs, h
