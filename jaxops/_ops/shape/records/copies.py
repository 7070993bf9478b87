"""Records of the ops that repeat elements."""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, floats
from jaxops._ops.shape.expansion import broadcast_shape, expand


def _expand(x: Any, shape: Any) -> Any:
    return np.broadcast_to(
        x, [x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)]
    )


def _meshgrid(*vectors: Any, indexing: str = "ij") -> Any:
    vectors = tuple(vectors[0]) if isinstance(vectors[0], list) else vectors
    return np.meshgrid(*vectors, indexing="xy" if indexing.lower() == "xy" else "ij")


def _cartesian_prod(x: Any) -> Any:
    return x[0] if len(x) == 1 else np.array(list(itertools.product(*x))).reshape(-1, len(x))


def _combinations(x: Any, r: int = 2, with_replacement: bool = False) -> Any:
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.array(list(choose(x, r))).reshape(-1, r) if r else np.zeros(0)


_EXPAND = Record(
    "expand",
    _expand,
    Call(floats(B, 1), [2, -1, 3]),
    [Call(floats(), [2, 3]), Call(floats(1, 2), [0, 2]), Call(floats(), [])],
    [
        Refusal(Call(floats(2, 3), [2, 4]), ValueError, "axis 1 has size 3"),
        Refusal(Call(floats(0), [3]), ValueError, "only an axis of size 1"),
        Refusal(Call(floats(3), [-1, 3]), ValueError, "has -1"),
        Refusal(Call(floats(1, 3), [3]), ValueError, "at least 2 axes"),
        Refusal(Call(floats(3), [3.0]), TypeError, "shape[0] must be an integer"),
        Refusal(Call(floats(1), [2**30] * 3), ValueError, "limit"),
    ],
)
_ASSIGN = Record(
    "assign",
    np.copy,
    Call(floats(B, 3)),
    [Call(floats())],
    [
        Refusal(Call("one"), TypeError, "x must be an array"),
        Refusal(Call([[1], [1, 2]]), TypeError, "evenly nested"),
    ],
)

RECORDS = [
    _EXPAND,
    _EXPAND.alias("broadcast_to"),
    Record(
        "tile",
        np.tile,
        Call(floats(B, 3), [2, 1, 3]),
        [
            Call(floats(2, 3, 2), [3]),
            Call(floats(2, 3), [2, 4]),
            Call(floats(2, 3), [9, 8]),
            Call(floats(), [2, 2]),
            Call(floats(2, 3), [0, 2]),
        ],
        [Refusal(Call(floats(0), [-1]), ValueError, "repeat_times[0] must be at least 0")],
    ),
    Record(
        "meshgrid",
        _meshgrid,
        Call(floats(B), floats(3)),
        [
            Call([floats(2), floats(3), floats(4)], indexing="XY"),
            Call(floats(), floats(2)),
            Call(floats(3), indexing="xy"),
        ],
        [
            Refusal(Call(floats(2, 2), floats(2)), ValueError, "args[0] must be 0-D or 1-D"),
            Refusal(Call(floats(2), indexing="ji"), ValueError, "indexing must be one of"),
            Refusal(Call(), ValueError, "at least one"),
        ],
    ),
    Record(
        "cartesian_prod",
        _cartesian_prod,
        Call([floats(B), floats(3), floats(2)]),
        [Call([floats(3)]), Call([floats(1), floats(1)])],
        [
            Refusal(Call([floats(2), floats()]), ValueError, "x[1] must be 1-D"),
            Refusal(Call(floats(2, 2)), TypeError, "list or tuple"),
            Refusal(Call([floats(2048)] * 3), ValueError, "limit"),
        ],
    ),
    _ASSIGN,
    _ASSIGN.alias("clone"),
    Record(
        "expand_as",
        lambda x, y: np.broadcast_to(x, y.shape),
        Call(floats(1, 3), floats(B, 3)),
        [Call(floats(), floats(2))],
        [Refusal(Call(floats(2, 3), floats(1, 3)), ValueError, "cannot expand x")],
    ),
    Record(
        "broadcast_tensors",
        lambda input: np.broadcast_arrays(*input),
        Call([floats(B, 1), floats(3)]),
        [Call([floats(), floats(2, 1), floats(0)])],
        [Refusal(Call([floats(0), floats(2)]), ValueError, "sizes 0 and 2")],
    ),
    Record(
        "broadcast_shape",
        lambda x, other: np.broadcast_to(x, np.broadcast_shapes(x.shape, other)),
        Call(floats(B, 1), (2, 1, 3)),
        [Call(floats(), ())],
        [
            Refusal(Call(floats(2), (3,)), ValueError, "x_shape of shape (2,)"),
            Refusal(Call(floats(2), (-1,)), ValueError, "y_shape[0]"),
        ],
        adapter=lambda x, other: expand(x, broadcast_shape(jnp.shape(x), other)),
    ),
    Record(
        "repeat_interleave",
        lambda x, repeats, axis=None, output_size=None: np.repeat(x, repeats, axis),
        Call(floats(B, 3), np.array([2, 0, 3]), 1, output_size=5),
        [
            Call(floats(2, 3), 2),
            Call(floats(), 3),
            Call(floats(2, 3), 0, -1),
            Call(floats(2), [1, 2]),
            Call(floats(3), np.array(2), output_size=6),
        ],
        [
            Refusal(Call(floats(2), -1), ValueError, "must not be negative"),
            Refusal(Call(floats(2), [1, 2, 3]), ValueError, "repeats must have shape (2,)"),
            Refusal(Call(floats(2), [1, 2], output_size=4), ValueError, "add up to 3"),
            Refusal(Call(floats(2), 1.5), TypeError, "integer dtype"),
            Refusal(Call(floats(2), 2**31), ValueError, "limit"),
        ],
    ),
    Record(
        "combinations",
        _combinations,
        Call(floats(B), 3),
        [Call(floats(3), 4, True), Call(floats(3), 3), Call(floats(2), 3), Call(floats(2), 0)],
        [
            Refusal(Call(floats(100_000), 50_000), ValueError, "limit"),
            Refusal(Call(floats(3), -1), ValueError, "r must be at least 0"),
            Refusal(Call(floats(2, 2)), ValueError, "x must be 1-D"),
        ],
        large=[Call(floats(600), 2)],
        exceptions={"export": "its indices are listed while tracing, so the length must be static"},
    ),
]
