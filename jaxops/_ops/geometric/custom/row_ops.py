"""Row gather and scatter-add, in XLA or by kernels that prefetch rows."""

from collections.abc import Callable
from typing import NamedTuple

from jax import Array

from jaxops._native.calls import is_native_float
from jaxops._numerics.long_sums import add_rows
from jaxops._ops.geometric.edges import per_row
from jaxops._steps.indexing.native import GATHERED_DTYPES, add_natively, gather_natively


class RowOps(NamedTuple):
    """`read(table, index)` needs an index in range. `add(table, index, rows)` drops any other."""

    read: Callable[[Array, Array], Array]
    add: Callable[[Array, Array, Array], Array]


def _read(table: Array, index: Array) -> Array:
    return table.at[index].get(mode="clip", wrap_negative_indices=False)


def _read_natively(table: Array, index: Array) -> Array:
    if table.dtype not in GATHERED_DTYPES or table.size == 0:
        return _read(table, index)
    return gather_natively(table, per_row(index, table.ndim), axis=0, fill=0)


def _add_natively(table: Array, index: Array, rows: Array) -> Array:
    if not is_native_float(table.dtype) or table.size == 0:
        return add_rows(table, index, rows)
    return add_natively(table, per_row(index, table.ndim), rows, axis=0, size=len(table), longest=1)


XLA_ROW_OPS = RowOps(_read, add_rows)
NATIVE_ROW_OPS = RowOps(_read_natively, _add_natively)
