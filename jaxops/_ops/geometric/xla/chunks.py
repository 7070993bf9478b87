"""Walking the edges in chunks that stay in a CPU's cache: gather, combine, scatter into a carry."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxops._core.sizes import Size, is_static
from jaxops._numerics.loops import Window, sweep, true_after
from jaxops._ops.geometric.edges import Role, Table
from jaxops._ops.geometric.xla import prefetch
from jaxops._ops.geometric.xla.walk import Chunk, Ends, PerEdge, Walk

# Messages per step of a CPU loop: a quarter megabyte of float32, which stays in cache.
CHUNK_ELEMENTS = 2**16


def chunk_rows(width: Size) -> int:
    """How many rows of `width` elements make one step of a CPU loop."""
    return max(CHUNK_ELEMENTS // max(width if is_static(width) else 64, 16), 1)


class ChunkWalk(Walk):
    """Holds no array of edges by features."""

    def _fold(
        self, visit: Callable[[Array, Chunk], Array], start: Array, per_edge: PerEdge, role: Role
    ) -> Array:
        count, limit, tables = self.edges.count("edge"), chunk_rows(self.width), _reads(per_edge)

        def step(carry: tuple[Array, Array], window: Window) -> tuple[Array, Array]:
            (result, checksum), chunk = carry, Chunk.of(self.edges, window)
            scattered = [t for t in (Table(role, result), *tables) if t.role != "edge"]
            if reads := [(t.rows, chunk.nodes[t.role]) for t in scattered if prefetch.pays(t.rows)]:
                checksum = prefetch.touch(reads, checksum)
                chunk = chunk._replace(real=chunk.real & true_after(checksum))
            return visit(result, chunk), checksum

        checksum = jnp.zeros(jax.core.min_dim(count, limit), jnp.float32)
        return sweep(step, (start, checksum), count, limit, self.edges)[0]


def _reads(per_edge: PerEdge) -> list[Table]:
    """The tables that `per_edge` reads."""
    tables = {}

    def noting(table: Table) -> Array:
        tables[id(table.rows), table.role] = table
        return table.rows[:1]

    jax.eval_shape(lambda: per_edge(Ends(1, noting)))
    return list(tables.values())
