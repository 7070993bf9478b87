"""Keeping a graph of only padding out of the gradients of a message that runs on all edges at once.

Its messages get a cotangent of 0, but 0 times an infinite derivative is NaN. So under vmap such a
graph borrows everything that the message reads from a graph that has a real edge. Masking each
graph's gradients instead would need a copy of the shared weights for each graph.
"""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.internals.avals import is_zero, varying_axes
from jaxops._core.internals.primitives import Unmapped, define_primitive
from jaxops._ops.geometric.edges import per_row


def guard_rows(has_real: Array, rows: list[Array]) -> list[Array]:
    """The edges' rows of each table, or borrowed ones if the graph has no real edge."""
    borrowed = _of_any_graph(has_real, [lax.stop_gradient(x[:1]) for x in rows])
    return [jnp.where(has_real, x, other) for x, other in zip(rows, borrowed, strict=True)]


def guard_constant(has_real: Array, constant: Array) -> Array:
    """An array that the message closes over, which gets no gradient if no edge is real."""
    if not varying_axes(has_real) <= varying_axes(constant):
        return constant  # Its gradient is summed over the devices before it could be masked.
    return _bind(has_real, constant, is_tangent=False)[0]


@jax.custom_batching.custom_vmap
def _of_any_graph(has_real: Array, rows: list[Array]) -> list[Array]:
    return rows


@_of_any_graph.def_vmap
def _(size: int, mapped: Any, has_real: Array, rows: list[Array]) -> Any:
    if size == 0:
        return rows, mapped[1]
    item = has_real.argmax() if mapped[0] else 0
    picked = jax.tree.map(lambda x, flag: x[item] if flag else x, [has_real, rows], list(mapped))
    return _of_any_graph(*picked), [False] * len(rows)


def _compute(has_real: Array, x: Array, *, is_tangent: bool) -> list[Array]:
    return [jnp.where(has_real, x, 0) if is_tangent else x]


def _jvp(arrays: Sequence[Array], tangents: Sequence[Any], *, is_tangent: bool) -> Any:
    dx = tangents[1] if is_zero(tangents[1]) else _bind(arrays[0], tangents[1], is_tangent=True)[0]
    return _bind(*arrays, is_tangent=is_tangent), [dx]


def _transpose(cotangents: Sequence[Array], arrays: Sequence[Array], *_: Any, **__: Any) -> Any:
    return [None, jnp.where(arrays[0], cotangents[0], 0)]


def _batch(arrays: Sequence[Array], dims: Any, _: Any, *, is_tangent: bool) -> Sequence[Array]:
    has_real, x = arrays
    if dims[1] is None:
        return Unmapped(_bind(has_real.any(), x, is_tangent=is_tangent))
    (x,) = _bind(has_real.any(), jnp.moveaxis(x, dims[1], 0), is_tangent=is_tangent)
    if dims[0] is None or x.shape[0] == 0:
        return [x]
    borrowed = 0 if is_tangent else lax.stop_gradient(x)[has_real.argmax()][None]
    return [jnp.where(per_row(has_real, x.ndim), x, borrowed)]


_bind = define_primitive(
    "jaxops_guard_constant",
    result_types=lambda _, x, **__: [x],
    compute=_compute,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
)
