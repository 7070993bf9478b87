"""Records of the recurrent layers."""

import functools
from typing import Any

import numpy as np

from jaxops._core.records import REAL_ONLY, B, Call, Record, Refusal, between, floats, integers

_GATES = {"lstm": 4, "gru": 3, "simple_rnn": 1}


def _sigmoid(x: Any) -> Any:
    return (1 + np.tanh(x / 2)) / 2


def _time_step(kind: str, x: Any, h: Any, c: Any, weight: Any) -> tuple[Any, Any]:
    """The next states of one sequence. `weight(name, default)` looks up a weight."""
    of_x = weight("weight_ih") @ x + weight("bias_ih", 0)
    of_h = weight("weight_hh") @ h + weight("bias_hh", 0)
    if kind == "lstm":
        i, f, g, o = np.split(of_x + of_h, 4)
        c = _sigmoid(f) * c + _sigmoid(i) * np.tanh(g)
        return _sigmoid(o) * np.tanh(c) @ weight("weight_ho", np.eye(len(c))), c
    if kind == "gru":
        r, z, _ = np.split(_sigmoid(of_x + of_h), 3)
        candidate = np.tanh(np.split(of_x, 3)[2] + r * np.split(of_h, 3)[2])
        return (h - candidate) * z + candidate, c
    return np.tanh(of_x + of_h) if kind == "tanh" else np.maximum(of_x + of_h, 0), c


def reference(
    name: str,
    x: Any,
    weights: dict[str, Any],
    states: Any = None,
    lengths: Any = None,
    time_major: bool = False,
    activation: str = "tanh",
) -> Any:
    """The op `name` for weights with flat names, one sequence and one time step at a time."""
    kind, x = activation if name == "simple_rnn" else name, x.swapaxes(0, int(time_major)) * 1.0
    suffixes = ["", "_reverse"] if "weight_hh_l0_reverse" in weights else [""]
    count, (rows, width) = sum("weight_hh" in key for key in weights), weights["weight_hh_l0"].shape
    h, c = (np.zeros((count, len(x), size)) for size in (width, rows // _GATES[name]))
    if states is not None:
        h[:], c[:] = states if name == "lstm" else (states, 0)
    for layer in range(count // len(suffixes)):
        outputs = np.zeros((*x.shape[:2], len(suffixes), width))
        for direction, item in np.ndindex(len(suffixes), len(x)):
            at, ending = (
                (layer * len(suffixes) + direction, item),
                f"_l{layer}{suffixes[direction]}",
            )
            own = {key.removesuffix(ending): w * 1.0 for key, w in weights.items()}
            times = range(x.shape[1] if lengths is None else lengths[item])
            for time in reversed(times) if direction else times:
                h[at], c[at] = _time_step(kind, x[item, time], h[at], c[at], own.get)
                outputs[item, time, direction] = h[at]
        x = outputs.reshape(*x.shape[:2], len(suffixes) * width)
    return x.swapaxes(0, int(time_major)), (h, c) if name == "lstm" else h


def drawn_weights(
    name: str,
    features: int,
    hidden: int,
    *,
    layers: int = 1,
    suffixes: tuple[str, ...] = ("",),
    biases: tuple[str, ...] = (),
    proj_size: int = 0,
) -> dict[str, Any]:
    """Weights with flat names, for a `Call` of the op `name`."""
    rows, width = _GATES[name] * hidden, proj_size or hidden
    weights: dict[str, Any] = {}
    bound = min(1, 2 / hidden**0.5)
    for layer in range(layers):
        shapes = {"weight_ih": (rows, features), "weight_hh": (rows, width)}
        shapes |= {"weight_ho": (hidden, width)} if proj_size else {}
        for part, shape in [*shapes.items(), *((bias, (rows,)) for bias in biases)]:
            weights |= {f"{part}_l{layer}{end}": between(-bound, bound, *shape) for end in suffixes}
        features = len(suffixes) * width
    return weights


def _record(name: str, sample: Call, *refusals: Refusal) -> Record:
    x, weights = floats(1, 2, 3), drawn_weights(name, 3, 2)
    stacked = drawn_weights(name, 3, 2, layers=2)
    states = (floats(2, 1, 2),) * 2 if name == "lstm" else floats(2, 1, 2)
    return Record(
        f"nn.functional.{name}",
        functools.partial(reference, name),
        Call(floats(B, 3, 3), drawn_weights(name, 3, 3), None, integers(B, below=4)),
        [sample],
        [
            Refusal(Call(floats(2, 3), weights), ValueError, "inputs must be 3-D"),
            Refusal(Call(floats(1, 2, 4), weights), ValueError, "and 4 input features"),
            Refusal(Call(x, [*weights.values()]), TypeError, "weights must be a dict"),
            Refusal(Call(x, {"rnn.weight_ih_l0": x}), ValueError, "with no prefix"),
            Refusal(
                Call(x, weights | {"bias_ih_l0_reverse": floats(2)}),
                ValueError,
                "no weight_hh for the reverse direction of layer 0",
            ),
            Refusal(Call(x, weights, states), ValueError, "must have shape (1, 1, 2)"),
            Refusal(Call(x, weights, None, [3]), ValueError, "sequence_length holds 3"),
            Refusal(Call(x, stacked, dropout=0.5), ValueError, "Pass key="),
            *refusals,
        ],
        REAL_ONLY,
        large=[Call(floats(16, 40, 16), drawn_weights(name, 16, 16, biases=("bias_hh",)))],
        largest=1e18,
    )


_BOTH_WAYS, _BIASES = ("", "_reverse"), ("bias_ih", "bias_hh")
_LENGTHS = np.array([2, 3, 0])

RECORDS = [
    _record(
        "lstm",
        Call(
            floats(3, 3, 2),
            drawn_weights("lstm", 2, 3, suffixes=_BOTH_WAYS, biases=_BIASES, proj_size=2),
            (floats(2, 3, 2), floats(2, 3, 3)),
            _LENGTHS,
        ),
        Refusal(Call(floats(1, 2, 3), {}, floats(2, 1, 2)), TypeError, "the pair (h, c)"),
    ),
    _record(
        "gru",
        Call(
            floats(4, 3, 2),
            drawn_weights("gru", 2, 3, layers=2, biases=_BIASES),
            floats(2, 3, 3),
            time_major=True,
        ),
        Refusal(
            Call(floats(1, 2, 3), drawn_weights("gru", 3, 2, proj_size=1)),
            ValueError,
            "only an LSTM projects",
        ),
    ),
    _record(
        "simple_rnn",
        Call(
            floats(3, 3, 2),
            drawn_weights("simple_rnn", 2, 3, layers=2, suffixes=_BOTH_WAYS, biases=("bias_ih",)),
            None,
            _LENGTHS,
            activation="relu",
        ),
        Refusal(Call(floats(1, 2, 3), {}, activation="elu"), ValueError, "activation must be"),
    ),
]
