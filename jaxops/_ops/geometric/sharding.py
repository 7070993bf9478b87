"""Graph ops on edges that are sharded over an Explicit mesh, without gathering the edges."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.recomputing import saving_no_copies
from jaxops._core.rules import gradient_rule
from jaxops._core.sharding import call_on_any_mesh, map_shards, mesh_axes, spec_of
from jaxops._core.staging import jit_with_options
from jaxops._numerics.extremes import equals_extreme
from jaxops._numerics.workarounds import block_constant_folding, extreme_across
from jaxops._ops.geometric.edges import Edges, Role, Table

_Function = TypeVar("_Function", bound=Callable[..., Array])


def split_of(edges: Edges, tables: Sequence[Table]) -> Any:
    """The Explicit mesh axes over which the edges or their rows are split, or None."""
    per_edge = (edges.targets, edges.sources, *(t.rows for t in tables if t.role == "edge"))
    return next(filter(None, (spec_of(x)[0] for x in per_edge)), None)


def compiled_by_shard(result_role: Role) -> Callable[[_Function], _Function]:
    """Jit `function(edges, *tables, **options)`, whose result has the rows of `result_role`.

    If the edges are sharded, each device gets its own edges and their rows, and all rows of the
    nodes.
    """

    def decorate(function: _Function) -> Any:
        @jit_with_options
        @functools.wraps(function)
        def run(edges: Edges, *tables: Table, **options: Any) -> Any:
            compute = functools.partial(saving_no_copies(function), **options)
            edges = block_constant_folding(edges)
            split = split_of(edges, tables)
            if split is None or edges.is_empty:
                return call_on_any_mesh(compute, edges, *tables)

            def on_shard(sources: Array, targets: Array, *tables: Table) -> Array:
                sizes = edges.num_sources, edges.num_targets
                return compute(Edges(sources, targets, *sizes, mesh_axes(split)), *tables)

            roles = ("edge", "edge", *(table.role for table in tables), result_role)
            *specs, result = ((split,) if role == "edge" else () for role in roles)
            return map_shards(on_shard, (edges.sources, edges.targets, *tables), specs, result)

        return run

    return decorate


def _best_of_shards_backward(
    g: Array, best: Array, local: Array, ties: Array, *, kind: str, axes: tuple[Any, ...]
) -> tuple[Array, None]:
    ties = jnp.where(equals_extreme(local, best), ties, 0)
    return g * (ties / jnp.maximum(lax.psum(ties, axes), 1)), None


@gradient_rule(_best_of_shards_backward)
def best_of_shards(local: Array, ties: Array, *, kind: str, axes: tuple[Any, ...]) -> Array:
    """The "max" or "min" over all shards of `local`. `ties` counts the edges that attain it.

    The counts let tied edges on different shards share the gradient equally.
    """
    return extreme_across(local, kind, axes)
