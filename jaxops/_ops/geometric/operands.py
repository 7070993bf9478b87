"""The argument checks that the plain functions and `Graph` share."""

from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_array, as_option, as_size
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
from jaxops._core.indices import as_index
from jaxops._core.sizes import Size, check_result_size, surely_less
from jaxops._ops.geometric.edges import Edges


def as_features(value: ArrayLike, name: str, rows: Size = None, per: str = "") -> Array:
    """Numbers with a leading axis, which must have `rows` entries if that is given."""
    x = as_array(value, name)
    assert_min_rank(x, name, 1)
    if x.dtype == bool:
        raise error(
            TypeError, f"{name} must hold numbers, got bool. Cast it to a float or integer."
        )
    if rows is not None:
        assert_axis_size(x, name, 0, rows, f"to hold one row per {per}")
    return x


def as_out_size(out_size: IntLike | None, default: Size) -> Size:
    """The number of targets. As in Paddle, 0 or less means the default."""
    size = 0 if out_size is None else as_size(out_size, "out_size")
    check_result_size((size,))
    return default if surely_less(size, 1) else size


def as_ids(value: ArrayLike, name: str, size: Size) -> Array:
    """A vector of node or segment numbers. Like Paddle, take a single column as one."""
    ids = as_index(value, name, size, "padding")
    if ids.ndim == 2 and ids.shape[1] == 1:
        return ids[:, 0]
    assert_rank(ids, name, 1)
    return ids


def as_edges(src_index: ArrayLike, dst_index: ArrayLike, sources: Size, targets: Size) -> Edges:
    """Checked edges between the given numbers of nodes."""
    src, dst = as_ids(src_index, "src_index", sources), as_ids(dst_index, "dst_index", targets)
    assert_shape(dst, "dst_index", src.shape, "like src_index")
    return Edges(src, dst, sources, targets)


def as_message_op(message_op: str, x: Array, y: Array) -> tuple[str, DType]:
    """A message that the operands allow, and its dtype."""
    common_shape({"the features of x": x.shape[1:], "the features of y": y.shape[1:]})
    message = as_option(message_op, "message_op", ("add", "sub", "mul", "div"))
    dtype = common_dtype(x, y)
    if message == "div" and not is_inexact(dtype):
        raise error(TypeError, f"message_op 'div' needs floats, got {dtype}. Cast x or y first.")
    return message, dtype


def as_reduction(reduce_op: str, **operands: Array) -> str:
    """A reduction that the operands' dtypes allow."""
    reduce = as_option(reduce_op, "reduce_op", ("sum", "mean", "max", "min"))
    if reduce in ("max", "min"):
        for name, x in operands.items():
            assert_real(x, name)
    return reduce
