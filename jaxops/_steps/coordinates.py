"""Indices that are checked in the pass that resolves them.

This is for ops that move one element for each index, where a second pass over the indices would
show. An op calls `report_if_traced` in its checks, and `resolve_coordinates` in its body.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import is_readable
from jaxops._core.dtypes import cast, default_int
from jaxops._core.faults import raises_faults, report
from jaxops._core.indices import signed
from jaxops._core.sizes import Shape, is_static
from jaxops._core.staging import compiled
from jaxops._steps.along_axis import resolve, resolve_label
from jaxops._steps.indexing.flattening import flat_index


def resolve_coordinates(coordinates: Array, sizes: Shape, truncates: bool = False) -> Array:
    """`resolve` for coordinates along the last axis. It gives one index into the merged axes.

    For `truncates`, see `flat_index`.
    """
    if 0 in (*coordinates.shape, *sizes):
        return jnp.zeros(coordinates.shape[:-1], np.int32)
    return flat_index(_wide_enough(coordinates, sizes), sizes=sizes, truncates=truncates)[0]


def report_if_traced(
    index: Any, sizes: Shape, has_columns: bool = False, truncates: bool = False
) -> bool:
    """Report the faults of an index from `as_integers`. If this returns False, use `as_index`."""
    if is_readable(index) or raises_faults() or 0 in (len(sizes), *index.shape, *sizes):
        return False
    is_faulty = _is_faulty(index, sizes=sizes, has_columns=has_columns, truncates=truncates)
    report(lambda: is_faulty)
    return True


@compiled
def _is_faulty(index: Array, *, sizes: Shape, has_columns: bool, truncates: bool) -> Array:
    coordinates = _wide_enough(index if has_columns else index[..., None], sizes)
    for axis, size in enumerate(sizes):  # Dead code, which lets checkify see a bad index.
        (resolve_label if truncates else resolve)(coordinates[..., axis], size)
    return flat_index(coordinates, sizes=sizes, truncates=truncates)[1]


def _wide_enough(coordinates: Array, sizes: Shape) -> Array:
    """Only a product of symbolic sizes has not been checked to fit an int32."""
    return signed(coordinates) if is_static(*sizes) else cast(signed(coordinates), default_int())
