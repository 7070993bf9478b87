"""The argument checks that the plain functions and `Graph` share."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import (
    ArrayLike,
    IntLike,
    as_array,
    as_option,
    as_size,
    as_static_number,
    is_readable,
)
from jaxops._core.asserts import (
    assert_axis_size,
    assert_min_rank,
    assert_rank,
    assert_real,
    assert_shape,
)
from jaxops._core.broadcasting import common_shape
from jaxops._core.dtypes import DType, common_dtype, is_inexact
from jaxops._core.errors import error
from jaxops._core.indices import as_integers, check_range, signed
from jaxops._core.sizes import Size, check_result_size, surely_less
from jaxops._core.staging import compiled
from jaxops._ops.geometric.edges import Edges

ARITHMETIC = ("add", "sub", "mul", "div")


def as_features(value: ArrayLike, name: str, rows: Size = None, per: str = "") -> Array:
    """A numeric array with a leading axis, which must have `rows` entries if that is given."""
    x = as_array(value, name)
    assert_min_rank(x, name, 1)
    assert_numbers(x, name)
    if rows is not None:
        assert_axis_size(x, name, 0, rows, f"to hold one row per {per}")
    return x


def _as_array_or_keys(value: Any, name: str) -> Array:
    return value if isinstance(value, Array) else as_array(value, name)


def as_rows(
    tree: Any,
    name: str,
    rows: Size = None,
    per: str = "",
    convert: Callable[[Any, str], Any] = _as_array_or_keys,
) -> tuple[Any, Size]:
    """A pytree of arrays with equally many rows, and that count (`rows` if it has no arrays)."""

    def is_array(node: Any) -> bool:
        return isinstance(node, list) and all(map(jnp.isscalar, jax.tree.leaves(node)))

    leaves, structure = jax.tree.flatten_with_path(tree, is_array)
    arrays, reason = [], f"to hold one row per {per}"
    for path, leaf in leaves:
        label = name + jax.tree_util.keystr(path)
        arrays.append(convert(leaf, label))
        assert_min_rank(arrays[-1], label, 1)
        if rows is None:
            rows, reason = arrays[-1].shape[0], f"like {label}"
        assert_axis_size(arrays[-1], label, 0, rows, reason)
    return jax.tree.unflatten(structure, arrays), rows


def assert_numbers(x: Array, name: str) -> None:
    """Refuse booleans, which cannot be summed."""
    if x.dtype == bool:
        raise error(
            TypeError, f"{name} must hold numbers, got bool. Cast it to a float or integer."
        )


def as_out_size(out_size: IntLike | None, default: Size) -> Size:
    """The number of targets. As in Paddle, 0 or less means the default."""
    size = 0 if out_size is None else as_size(out_size, "out_size")
    check_result_size((size,))
    return default if surely_less(size, 1) else size


def as_num_nodes(num_nodes: IntLike) -> Size:
    """A number of nodes that an int32 can index."""
    count = as_size(num_nodes, "num_nodes", minimum=0)
    check_result_size((count,))
    return count


def as_vector(values: Any, name: str) -> Any:
    """Like Paddle, take a single column as a vector."""
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    assert_rank(values, name, 1)
    return values


def as_ids(value: ArrayLike, name: str, size: Size) -> Array:
    """A checked vector of node or segment ids."""
    ids = as_integers(value, name)
    check_range(ids, name, size, "padding")
    return as_array(as_vector(ids, name), name)


@compiled
def _unless_padding(end: Array, other: Array) -> Array:
    return jnp.where(signed(other) == -1, -1, signed(end))


def as_ends(
    src_index: ArrayLike, dst_index: ArrayLike, sources: Size, targets: Size, suffix: str = ""
) -> tuple[Any, Any]:
    """The checked ends of edges. Concrete ones may stay on the host."""
    names = f"src_index{suffix}", f"dst_index{suffix}"
    src, dst = (
        as_vector(as_integers(value, name), name)
        for value, name in zip((src_index, dst_index), names, strict=True)
    )
    assert_shape(dst, names[1], src.shape, f"like {names[0]}")
    ends = [(src, dst, names[0], sources), (dst, src, names[1], targets)]
    # Check a concrete end first, because checking the traced one casts it to a JAX array.
    for end, other, name, size in sorted(ends, key=lambda each: not is_readable(each[0])):
        counted = end if is_readable(end) else _unless_padding(end, as_array(other, name))
        check_range(counted, name, size, "padding")
    return src, dst


def as_edges(src_index: ArrayLike, dst_index: ArrayLike, sources: Size, targets: Size) -> Edges:
    """Checked edges between the given numbers of nodes."""
    src, dst = as_ends(src_index, dst_index, sources, targets)
    return Edges(as_array(src, "src_index"), as_array(dst, "dst_index"), sources, targets)


def as_message_op(
    message_op: str, x: Array, y: Array, choices: tuple[str, ...] = ARITHMETIC
) -> tuple[str, DType]:
    """The checked `message_op` for these operands, and the dtype of its result."""
    common_shape({"the features of x": x.shape[1:], "the features of y": y.shape[1:]})
    message = as_option(message_op, "message_op", choices)
    dtype = common_dtype(x, y)
    if message == "div" and not is_inexact(dtype):
        raise error(TypeError, f"message_op 'div' needs floats, got {dtype}. Cast x or y first.")
    return message, dtype


def as_fill_value(value: ArrayLike, dtype: DType) -> float:
    """A static number that `dtype` holds, exactly if it is an integer dtype."""
    number = as_static_number(value, "fill_value")
    if not is_inexact(dtype) and not (
        number % 1 == 0 and np.iinfo(dtype).min <= number <= np.iinfo(dtype).max
    ):
        raise error(ValueError, f"fill_value is {number}, which does not fit {dtype}.")
    # NaN != NaN, so jit's cache only hits if it is given the same NaN object.
    return math.nan if math.isnan(number) else number


def as_reduction(reduce_op: str, **operands: Array) -> str:
    """The checked `reduce_op`, which the operands' dtypes must allow."""
    reduce = as_option(reduce_op, "reduce_op", ("sum", "mean", "max", "min"))
    if reduce in ("max", "min"):
        for name, x in operands.items():
            assert_real(x, name)
    return reduce
