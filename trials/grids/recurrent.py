"""The recurrent ops, beside Paddle's layers."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from trials.calls import Call, grid, normal

_LAYERS = {"lstm": ("LSTM", 4), "gru": ("GRU", 3), "simple_rnn": ("SimpleRNN", 1)}
_BATCH, _TIME, _FEATURES, _HIDDEN = 3, 4, 2, 5


def _by_layer(
    paddle: Any, op: str, x: Any, weights: dict[str, Any], *given: Any, **options: Any
) -> Any:
    """Paddle's layer, computing with the tensors `weights` so that they get its gradients."""
    layer = getattr(paddle.nn, _LAYERS[op][0])(_FEATURES, _HIDDEN, **options)
    parameters = {name: p for name, p in layer.state_dict().items() if ".cell" in name}
    assert parameters.keys() == weights.keys()
    for name, weight in weights.items():
        *path, part = name.split(".")
        cell = getattr(layer[int(path[0])], path[1])
        del cell._parameters[part]
        object.__setattr__(cell, part, weight)
    # With lengths and initial states, the fused op's gradients are wrong in the reverse direction.
    if options["direction"] == "bidirect" and all(each is not None for each in given):
        outputs, final = _cell_by_cell(paddle, layer, x, *given)
    elif layer.could_use_cudnn:  # The fused op takes all matrices, and then all biases.
        kinds = (".weight", ".bias")
        layer._all_weights = [weights[n] for kind in kinds for n in parameters if kind in n]
        return layer(x, *given)
    else:
        outputs, final = layer(x, *given)
    if given[1] is not None:  # Only the fused op zeroes the padding.
        outputs *= paddle.nn.functional.sequence_mask(given[1], _TIME, outputs.dtype).unsqueeze(2)
    return outputs, final


def _cell_by_cell(paddle: Any, layer: Any, x: Any, states: Any, lengths: Any) -> Any:
    """A bidirectional layer by its `BiRNN`s, in place of the fused op."""
    rnn, finals = paddle.nn.layer.rnn, []
    for each, own in zip(
        layer, rnn.split_states(states, True, layer.state_components), strict=True
    ):
        x, final = each(x, own, lengths)
        finals.append(final)
    return x, rnn.concat_states(finals, True, layer.state_components)


def _through(library: Any, x: Any, *, op: str, layout: dict[str, Any], **options: Any) -> Any:
    """The outputs and the final states as one vector, so that all of them are differentiated."""
    weights = {name: options.pop(name) for name in list(options) if ".cell" in name}
    h, c, lengths = (options.pop(name, None) for name in ("h", "c", "lengths"))
    given = (h if c is None else (h, c)), lengths
    if library.__name__ == "paddle":
        library.set_default_dtype("float64")
        outputs, final = _by_layer(library, op, x, weights, *given, **layout, **options)
    else:
        outputs, final = getattr(library.nn.functional, op)(x, weights, *given, **options)
    results = [outputs, *(final if op == "lstm" else [final])]
    return library.concat([result.reshape([-1]) for result in results])


def _calls(
    op: str, layers: int, cells: list[str], proj_size: int = 0, **choices: Any
) -> Iterator[Call]:
    rows, width, weights = _LAYERS[op][1] * _HIDDEN, proj_size or _HIDDEN, {}
    for layer in range(layers):
        shapes = {
            "weight_ih": (rows, len(cells) * width if layer else _FEATURES),
            "weight_hh": (rows, width),
            "bias_ih": (rows,),
            "bias_hh": (rows,),
        } | ({"weight_ho": (_HIDDEN, width)} if proj_size else {})
        for part, shape in shapes.items():
            weights |= {f"{layer}.{cell}.{part}": [normal(*shape) / 2] for cell in cells}
    layout = {"num_layers": layers, "direction": "bidirect" if len(cells) == 2 else "forward"}
    layout |= {"proj_size": proj_size} if proj_size else {}
    count = layers * len(cells)
    states = {"h": [normal(count, _BATCH, width)]}
    states |= {"c": [normal(count, _BATCH, _HIDDEN)]} if op == "lstm" else {}
    common = {"layout": [layout], "lengths": [None, np.array([2, 4, 1])], **weights, **choices}
    through = functools.partial(_through, op=op)
    yield from grid(
        f"F.{op}", normal(_BATCH, _TIME, _FEATURES), through=through, **common, **states
    )
    if not proj_size:
        x = normal(_TIME, _BATCH, _FEATURES)
        yield from grid(f"F.{op}", x, through=through, time_major=[True], **common)


def _recurrent() -> Iterator[Call]:
    for layers, cells in ((2, ["cell"]), (2, ["cell_fw", "cell_bw"])):
        yield from _calls("lstm", layers, cells)
        yield from _calls("lstm", layers, cells, proj_size=3)
        yield from _calls("gru", layers, cells)
        yield from _calls("simple_rnn", layers, cells, activation=["tanh", "relu"])


CALLS = [*_recurrent()]
