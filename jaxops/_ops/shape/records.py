"""Records of the shape ops."""

import itertools
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._core.records import B, Call, Record, Refusal, flags, floats, integers
from jaxops._ops.shape.expansion import broadcast_shape, expand


def _expand(x: Any, shape: Any) -> Any:
    return np.broadcast_to(
        x, [x.shape[i - len(shape)] if n == -1 else n for i, n in enumerate(shape)]
    )


def _reshape(x: Any, shape: Any) -> Any:
    return x.reshape([x.shape[i] if n == 0 and x.size else n for i, n in enumerate(shape)])


def _meshgrid(*vectors: Any, indexing: str = "ij") -> Any:
    vectors = tuple(vectors[0]) if isinstance(vectors[0], list) else vectors
    return np.meshgrid(*vectors, indexing="xy" if indexing.lower() == "xy" else "ij")


def _cartesian_prod(x: Any) -> Any:
    return x[0] if len(x) == 1 else np.array(list(itertools.product(*x))).reshape(-1, len(x))


def _combinations(x: Any, r: int = 2, with_replacement: bool = False) -> Any:
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.array(list(choose(x, r))).reshape(-1, r) if r else np.zeros(0)


def _flatten(x: Any, start_axis: int = 0, stop_axis: int = -1) -> Any:
    shape = x.shape or (1,)
    start, stop = start_axis % len(shape), stop_axis % len(shape) + 1
    return x.reshape(*shape[:start], np.prod(shape[start:stop]), *shape[stop:])


def _squeeze(x: Any, axis: Any = None) -> Any:
    return x.squeeze(None if axis is None else tuple(a for a in np.ravel(axis) if x.shape[a] == 1))


def _unsqueeze(x: Any, axis: Any) -> Any:
    for item in np.ravel(axis):
        x = np.expand_dims(x, item)
    return x


def _split(x: Any, sections: Any, axis: int = 0) -> Any:
    if isinstance(sections, int):
        return np.split(x, sections, axis)
    sizes = [x.shape[axis] - sum(sections) - 1 if n == -1 else n for n in sections]
    return np.split(x, np.cumsum(sizes)[:-1], axis)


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
        "reshape",
        _reshape,
        Call(floats(B, 6), [-1, 2, 3]),
        [Call(floats(2, 3, 2), [0, -1]), Call(floats(), [1, 1]), Call(floats(1), [])],
        [
            Refusal(Call(floats(6), [4]), ValueError, "6 elements, not 4"),
            Refusal(Call(floats(6), [4, -1]), ValueError, "do not divide"),
            Refusal(Call(floats(6), [-1, -1]), ValueError, "only one size"),
            Refusal(Call(floats(6), [6, 0]), ValueError, "no axis at that place"),
            Refusal(Call(floats(0, 2), [2]), ValueError, "0 elements"),
        ],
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
    Record(
        "assign",
        np.copy,
        Call(floats(B, 3)),
        [Call(floats())],
        [
            Refusal(Call("one"), TypeError, "x must be an array"),
            Refusal(Call([[1], [1, 2]]), TypeError, "evenly nested"),
        ],
    ),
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
        "flatten",
        _flatten,
        Call(floats(2, B, 3), 1),
        [Call(floats()), Call(floats(2, 3, 2), 0, -2)],
        [Refusal(Call(floats(2, 3), 1, 0), ValueError, "must not come after")],
    ),
    Record(
        "squeeze",
        _squeeze,
        Call(floats(1, B, 3, 1), [0, 2, -1]),
        [Call(floats(1, 2, 1)), Call(floats())],
        [Refusal(Call(floats(1, 3), 2), ValueError, "axis 2 is out of range")],
    ),
    Record(
        "unsqueeze",
        _unsqueeze,
        Call(floats(B, 3), [-1, 0]),
        [Call(floats(), 0), Call(floats(2), [0, 0])],
        [Refusal(Call(floats(3), 2), ValueError, "axis 2 is out of range")],
    ),
    Record(
        "transpose",
        np.transpose,
        Call(floats(B, 2, 3), [-1, 0, 1]),
        [Call(floats(), [])],
        [Refusal(Call(floats(2, 3), [0, 0]), ValueError, "each axis")],
    ),
    Record(
        "stack",
        np.stack,
        Call([floats(B, 3), floats(B, 3)], -1),
        [Call([floats(), floats()]), Call([floats(2)])],
        [
            Refusal(Call([floats(2), floats(0)]), ValueError, "x[1] must have shape (2,)"),
            Refusal(Call([]), ValueError, "at least one"),
        ],
    ),
    Record(
        "concat",
        np.concatenate,
        Call([floats(B, 3), floats(2, 3)]),
        [Call([floats(2, 0), floats(2, 3)], -1)],
        [
            Refusal(
                Call([floats(2, 3), floats(2, 0)]), ValueError, "size 0 along axis 1, but needs 3"
            ),
            Refusal(Call([floats(2, 3), floats(3)]), ValueError, "x[1] must be 2-D"),
            Refusal(Call([floats()]), ValueError, "at least 1-D"),
        ],
    ),
    Record(
        "split",
        _split,
        Call(floats(B, 5), [2, -1, 0], 1),
        [Call(floats(4, 2), 2)],
        [
            Refusal(Call(floats(5), 2), ValueError, "positive divisor"),
            Refusal(Call(floats(5), [2, 2]), ValueError, "add up to 4"),
            Refusal(Call(floats(5), [6, -1]), ValueError, "add up to 6"),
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


def _slice(x: Any, axes: Any, *bounds: Any) -> Any:
    ranges = {axis % x.ndim: slice(*each) for axis, *each in zip(axes, *bounds, strict=True)}
    return x[tuple(ranges.get(axis, slice(None)) for axis in range(x.ndim))]


def _diag(x: Any, offset: int = 0, padding_value: Any = 0) -> Any:
    if x.ndim == 2:
        return np.diag(x, offset)
    return np.where(np.diag(np.ones(len(x), bool), offset), np.diag(x, offset), padding_value)


def _view(x: Any, shape_or_dtype: Any) -> Any:
    return (
        x.view(shape_or_dtype) if isinstance(shape_or_dtype, str) else _reshape(x, shape_or_dtype)
    )


def _unstack(x: Any, axis: int = 0, num: int | None = None) -> Any:
    return list(np.moveaxis(x, axis, 0))


def _record(
    name: str, reference: Any, typical: Call, samples: list[Call], *refusals: Refusal
) -> Record:
    return Record(name, reference, typical, samples, refusals)


_BY_NAME = {record.op: record for record in RECORDS}
_VECTOR = Refusal(Call(floats(3)), ValueError, "x must be at least 2-D")
_NO_AXIS = Refusal(Call(floats(2), 1), ValueError, "axis 1 is out of range")

RECORDS += [
    _BY_NAME["assign"].alias("clone"),
    _BY_NAME["concat"].alias("cat"),
    *(
        _record(
            name, getattr(np, name), Call(floats(B, 3), 1), [Call(floats(2, 3, 2), -1)], _VECTOR
        )
        for name in ("tril", "triu")
    ),
    _record(
        "diag",
        _diag,
        Call(floats(B), -1),
        [Call(floats(2), 1, floats()), Call(floats(3, 4), 2)],
        Refusal(Call(floats(1, 1, 1)), ValueError, "1-D or 2-D"),
    ),
    *(
        _record(
            name,
            getattr(np, name),
            Call(floats(B, 3, 4), 1, 1, 2),
            [Call(floats(3, 2, 4), -1, -1, 0), Call(floats(2, 2), 5)],
            _VECTOR,
            Refusal(Call(floats(2, 2), 0, 1, -1), ValueError, "must differ"),
        )
        for name in ("diagonal", "trace")
    ),
    _record(
        "chunk",
        np.split,
        Call(floats(B, 4), 2, 1),
        [Call(floats(0, 2), 3)],
        Refusal(Call(floats(5), 2), ValueError, "positive divisor of 5"),
    ),
    _record("unbind", _unstack, Call(floats(B, 2), 1), [Call(floats(0, 2))], _NO_AXIS),
    _record(
        "unstack",
        _unstack,
        Call(floats(B, 2), -1, 2),
        [Call(floats(3))],
        Refusal(Call(floats(3), 0, 2), ValueError, "to give num arrays"),
    ),
    _record(
        "t",
        np.transpose,
        Call(floats(B, 3)),
        [Call(floats(2))],
        Refusal(Call(floats(1, 1, 1)), ValueError, "input must be"),
    ),
    _record(
        "permute",
        np.transpose,
        Call(floats(B, 3, 2), [2, 0, -2]),
        [],
        Refusal(Call(floats(2, 2), [0, 0]), ValueError, "dims must name each axis"),
    ),
    _record(
        "moveaxis",
        np.moveaxis,
        Call(floats(B, 3, 2), [0, 1], [-1, 0]),
        [Call(floats(2, 3), 0, 1)],
        Refusal(Call(floats(2, 2), [0, 0], [0, 1]), ValueError, "distinct axes"),
    ),
    _record(
        "flip",
        lambda x, axis: np.flip(x, tuple(np.ravel(axis).astype(int))),
        Call(floats(B, 3), [0, -1]),
        [Call(floats(2), [])],
        _NO_AXIS,
    ),
    _record(
        "roll",
        np.roll,
        Call(floats(B, 3), [2, -4], [0, 1]),
        [Call(floats(2, 3), 7), Call(floats(2, 3), integers(2, low=-9, below=9), [1, 1])],
        Refusal(Call(floats(2, 2), [1, 1], 0), ValueError, "one number for each axis"),
    ),
    _record(
        "view",
        _view,
        Call(floats(B, 4), [-1, 2]),
        [Call(floats(2, 4), [0, 2, -1]), Call(integers(2, 2, low=-9, below=9), "uint8")],
        Refusal(Call(floats(3), [2]), ValueError, "3 elements"),
        Refusal(Call(flags(3), "int16"), ValueError, "holds 3 bytes"),
    ),
    _record(
        "view_as",
        lambda x, other: x.reshape(other.shape),
        Call(floats(B, 4), flags(2, B, 2)),
        [],
        Refusal(Call(floats(3), floats(2)), ValueError, "as many elements"),
    ),
    _record(
        "slice",
        _slice,
        Call(floats(B, 5), [0, -1], [1, -4], [2**31, -1]),
        [Call(floats(4), [0], [3], [1]), Call(floats(4), [0], [-9], [9])],
        Refusal(Call(floats(2), [0], [0, 1], [1]), ValueError, "starts must hold one number"),
        Refusal(Call(floats(2), [0, -1], [0, 0], [1, 1]), ValueError, "twice"),
    ),
    _record(
        "strided_slice",
        _slice,
        Call(floats(B, 5), [0, 1], [0, 9], [-1, 0], [2, -3]),
        [Call(floats(4), [0], [-1], [-9], [-1]), Call(floats(4), [0], [-9], [1], [-1])],
        Refusal(Call(floats(2), [0], [0], [1], [0]), ValueError, "strides must not hold 0"),
    ),
]
