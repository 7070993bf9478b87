"""Finding attention among the plain ops that Paddle saves for it, so that no scores are stored.

Those are a product of queries and keys, perhaps a factor and a mask, a softmax, perhaps a dropout
that is switched off, and a product with the values. They are put off until the last has come.
"""

import dataclasses
import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxops._core.sizes import Shape
from jaxops._models.channels_last import plain
from jaxops._models.operands import as_data
from jaxops._models.pending import Pending, finished
from jaxops._models.program import Op
from jaxops._models.registry import Translate
from jaxops._ops.layers.attention import scaled_dot_product_attention
from jaxops._ops.shape.transposing import transpose


@dataclasses.dataclass(frozen=True)
class PendingScores(Pending):
    """Scores or, after the softmax, weights. Arrays have the axes (batch, heads, length, width).

    `ops` holds each op so far, its operands, and the place among them of the result before.
    """

    translate: Translate
    ops: tuple[tuple[Op, list[Any], int], ...]
    query: Any
    key: Any
    scale: float = 1.0
    mask: Any = None
    are_weights: bool = False

    @property
    def shape(self) -> Shape:
        """That of the scores."""
        return (*self.query.shape[:3], self.key.shape[2])

    def result(self) -> Any:
        """It was no attention after all, so the ops run one by one."""
        (product, factors, _), *rest = self.ops
        x = self.translate(product, factors)
        for op, operands, place in rest:
            x = self.translate(op, [*operands[:place], x, *operands[place + 1 :]])
        return x


def _start(op: Op, operands: list[Any], translate: Translate) -> PendingScores | None:
    if op.attributes["transpose_x"] or any(len(x.shape) != 4 for x in operands):
        return None
    query, key = operands = as_data(plain(operands))
    key = key if op.attributes["transpose_y"] else key.swapaxes(2, 3)
    fits = (*query.shape[:2], query.shape[3]) == (*key.shape[:2], key.shape[3])
    if not (fits and query.dtype == key.dtype and jnp.issubdtype(key.dtype, jnp.floating)):
        return None
    return PendingScores(translate, ((op, operands, 0),), query, key)


def _number(x: Any) -> float | None:
    """A constant that can be a static scale."""
    is_number = isinstance(x, np.ndarray) and x.size == 1 and x.ndim <= 4 and x.dtype.kind == "f"
    return float(x.item()) if is_number and math.isfinite(x.item()) and x.item() > 0 else None


def _changes(x: PendingScores, op: Op, place: int, other: Any, is_training: bool) -> Any:
    """The fields that this op changes, or None if it is no part of attention."""
    name, given = op.name, op.attributes
    if x.are_weights:
        is_off = name == "dropout" and given["is_test"] and not is_training
        return {} if is_off and place == 0 and given["mode"] == "upscale_in_train" else None
    if name == "softmax":
        return {"are_weights": True} if given["axis"] in (-1, 3) else None
    if x.mask is not None:
        return None
    if name == "add":
        return {"mask": as_data(other)} if _broadcasts(other, x.shape, x.query.dtype) else None
    divides = name == "divide" and place == 0
    multiplies = name == "multiply" or (name == "scale" and place == 0 and given["bias"] == 0)
    if not (divides or multiplies):
        return None
    if factor := _number(other):
        return {"scale": x.scale / factor if divides else x.scale * factor}
    # A computed or learned factor that all keys share can scale the queries instead.
    if _broadcasts(other, (*x.shape[:3], 1), x.query.dtype):
        return {"query": x.translate(op, [x.query, other])}
    return None


def _broadcasts(x: Any, shape: Shape, dtype: Any) -> bool:
    """Whether arithmetic with `x` keeps this shape and dtype."""
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    return x.dtype == dtype and x.ndim <= len(shape) and all(a in (1, b) for a, b in pairs)


def _attend(x: PendingScores, op: Op, value: Any) -> Any:
    fits = value.shape[:-1] == x.key.shape[:-1] and value.dtype == x.key.dtype
    if not fits or op.attributes["transpose_x"] or op.attributes["transpose_y"]:
        return None
    q, k, v = (transpose(a, [0, 2, 1, 3]) for a in (x.query, x.key, as_data(value)))
    found = scaled_dot_product_attention(q, k, v, x.mask, scale=x.scale)
    return transpose(found, [0, 2, 1, 3])


def run(op: Op, operands: list[Any], translate: Translate, *, is_training: bool) -> Any:
    """The op's result if it starts, continues or ends attention, and otherwise None.

    It runs any other `Pending` among `operands`, and leaves the result in its place.
    """
    place = next((i for i, x in enumerate(operands) if isinstance(x, PendingScores)), None)
    if place is None and op.name != "matmul":
        return None
    operands[:] = (x if i == place else finished(x) for i, x in enumerate(operands))
    if place is None:
        return _start(op, operands, translate)
    x, others = operands[place], plain([*operands[:place], *operands[place + 1 :]])
    if op.name == "matmul":
        return _attend(x, op, others[0]) if x.are_weights and place == 0 else None
    changes = _changes(x, op, place, others[0] if others else None, is_training)
    if changes is None:
        return None
    return dataclasses.replace(x, ops=(*x.ops, (op, plain(operands), place)), **changes)
