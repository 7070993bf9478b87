"""Edge lists that, on CPU, are walked by rows wherever that is the faster way."""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core import staging
from jaxops._core.sizes import Shape, Size, is_static
from jaxops._kernels.graph import grouping
from jaxops._kernels.graph.edges import EdgeList, PerEdge, fits_one_chunk
from jaxops._kernels.graph.grouping import Grouping, Rows
from jaxops._kernels.graph.rows import RowWalk

# Sorting in every call pays for messages this wide, this many elements in all, and this degree.
MIN_WIDTH, MIN_ELEMENTS, MIN_MEAN_DEGREE = 32, 2**22, 2
_MAX_EDGES = 2**29  # Keeps every place, and those beyond the end, within int32.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class SortingEdges(EdgeList):
    """Edges that are sorted anew in each call."""

    def reduce(self, per_edge: PerEdge, side: str, kind: str, width: Size) -> Array:
        """Reduce each edge's row into its "source" or "target" node."""
        unsorted = functools.partial(self.unsorted().reduce, per_edge, side, kind)
        # Rows spare the scatter, so they gain nothing where that is narrower than the messages.
        if not self.suits_rows(side, width) or self._row_type(per_edge).size != width:
            return unsorted(width)

        def by_rows() -> Array:
            walk = RowWalk(self._grouping(side), side, width)
            return walk.reduce(per_edge, kind, self._start(per_edge, side, kind))

        return staging.by_platform(cpu=by_rows, accelerator=lambda: unsorted(None))

    def reduce_and_map(
        self, to_sources: PerEdge, to_edges: PerEdge, features: Shape, width: Size
    ) -> tuple[Array, Array]:
        """`to_sources` summed at the sources, and `to_edges` summed down to `features` by edge."""
        arguments = to_sources, to_edges, features
        if math.prod(features) == width or not self.suits_rows("source", width):
            return super().reduce_and_map(*arguments, width)

        def by_rows() -> tuple[Array, Array]:
            walk = RowWalk(self._grouping("source"), "source", width)
            nodes = self._start(to_sources, "source", "sum")
            sums = jnp.zeros((len(self.sources), *features), nodes.dtype)
            return walk.reduce_and_map(to_sources, to_edges, nodes, sums)

        return staging.by_platform(
            cpu=by_rows, accelerator=lambda: self.unsorted().reduce_and_map(*arguments, None)
        )

    def suits_rows(self, side: str, width: Size) -> bool:
        """Whether the time that rows save is more than that of the sort."""
        count = self.sources.shape[0]
        return (
            grouping.CAN_GROUP_ON_DEVICE
            # Without jit, Python would loop over the edges.
            and not jax.config.jax_disable_jit  # type: ignore[attr-defined]
            and is_static(count, width, self.num_sources, self.num_targets)
            and width >= MIN_WIDTH
            and count * width >= MIN_ELEMENTS
            and MIN_MEAN_DEGREE * self.size_of(side) <= count <= _MAX_EDGES
        )

    def _grouping(self, side: str) -> Grouping:
        return grouping.group_on_device(self.unsorted(), side)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class PreparedEdges(SortingEdges):
    """Edges that hold their rows for either end."""

    by_source: Rows
    by_target: Rows
    degrees: Array

    def in_degree(self) -> Array:
        """How many edges reach each target."""
        return self.degrees

    def suits_rows(self, side: str, width: Size) -> bool:
        """Whether there are real edges, and more than a single step's worth."""
        return self.by_target.owners.size > 0 and not fits_one_chunk(self.sources.size, width)

    def _grouping(self, side: str) -> Grouping:
        rows = self.by_source if side == "source" else self.by_target
        count, width = rows.edges.shape
        return Grouping(lambda window: Rows(*map(window.read, rows)), count, None, width)


def prepare(
    sources: np.ndarray, targets: np.ndarray, num_sources: int, num_targets: int
) -> PreparedEdges:
    """Group checked edges by both ends, on the host."""
    sources, targets = sources.astype(np.int32), targets.astype(np.int32)
    places = np.flatnonzero((sources >= 0) & (targets >= 0))
    real_sources, real_targets = sources[places], targets[places]
    with jax.ensure_compile_time_eval():
        return PreparedEdges(
            jax.device_put(sources),
            jax.device_put(targets),
            num_sources,
            num_targets,
            by_source=grouping.group_on_host(real_sources, real_targets, places),
            by_target=grouping.group_on_host(real_targets, real_sources, places),
            degrees=jax.device_put(
                np.bincount(real_targets, minlength=num_targets).astype(np.int32)
            ),
        )
