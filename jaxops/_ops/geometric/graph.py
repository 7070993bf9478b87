"""A graph whose edges are prepared once."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxops._core.arguments import ArrayLike, IntLike, as_count, as_int, is_readable
from jaxops._core.dtypes import cast, default_int
from jaxops._core.errors import error, op
from jaxops._core.narrowing import refusing_overflow
from jaxops._core.sizes import check_result_size
from jaxops._ops.geometric.csr import adjacency_of
from jaxops._ops.geometric.custom.send_recv import send_over
from jaxops._ops.geometric.edges import Edges
from jaxops._ops.geometric.message_passing import pair_nodes, reduce_messages, reduce_nodes
from jaxops._ops.geometric.messages import at_targets
from jaxops._ops.geometric.operands import as_edges, as_features, as_out_size, as_reduction, as_rows
from jaxops._ops.geometric.segments import softmax_by_target


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """Edges prepared by `make_graph`: an immutable pytree that passes through jit as an argument.

    Its methods give the results and gradients of the functions of the same names. Per-edge
    arrays are in the order in which the edges were given, padding included.
    """

    _edges: Edges

    @property
    def num_nodes(self) -> int:
        """How many rows source features have."""
        return self._edges.num_sources

    @property
    def out_size(self) -> int:
        """How many rows a reduction gives."""
        return self._edges.num_targets

    @property
    def num_edges(self) -> int:
        """How many rows per-edge arrays have."""
        return self._edges.count("edge")

    @property
    def src_index(self) -> Array:
        """Each edge's source as it was given, in int32."""
        return self._edges.sources

    @property
    def dst_index(self) -> Array:
        """Each edge's target as it was given, in int32."""
        return self._edges.targets

    @property
    def in_degree(self) -> Array:
        """How many edges reach each target, of shape (out_size,). Padding does not count."""
        return self._degree("target")

    @property
    def out_degree(self) -> Array:
        """How many edges leave each source, of shape (num_nodes,)."""
        return self._degree("source")

    def __repr__(self) -> str:
        return f"Graph(num_nodes={self.num_nodes}, out_size={self.out_size})"

    def __getstate__(self) -> dict[str, Any]:
        """A graph is stored as its edges alone, so that its layout is free to change."""
        ends = {"src_index": np.asarray(self.src_index), "dst_index": np.asarray(self.dst_index)}
        return {**ends, "num_nodes": self.num_nodes, "out_size": self.out_size}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if old := state.get("_edges"):  # Stored by jaxops 0.2.0.
            edges = _prepared(old.sources, old.targets, old.num_sources, old.num_targets)
        else:
            edges = _prepared(**state)
        object.__setattr__(self, "_edges", edges)

    def __copy__(self) -> Graph:
        return Graph(self._edges)

    def __deepcopy__(self, memo: dict[int, Any]) -> Graph:
        return Graph(copy.deepcopy(self._edges, memo))

    @op
    @refusing_overflow
    def send_u_recv(self, x: ArrayLike, reduce_op: str = "sum", name: str | None = None) -> Array:
        """Reduce source features (num_nodes, ...) at the targets, giving (out_size, ...)."""
        return reduce_nodes(self._edges, self._source_features(x), reduce_op)

    @op
    @refusing_overflow
    def send_ue_recv(
        self,
        x: ArrayLike,
        y: ArrayLike,
        message_op: str = "add",
        reduce_op: str = "sum",
        name: str | None = None,
    ) -> Array:
        """Combine source and edge features (num_edges, ...), and reduce them at the targets."""
        x = self._source_features(x)
        return reduce_messages(self._edges, x, y, message_op, reduce_op)

    @op
    @refusing_overflow
    def send_uv(
        self,
        x: ArrayLike,
        y: ArrayLike,
        message_op: str = "add",
        name: str | None = None,
        *,
        fill_value: float = 0,
    ) -> Array:
        """Combine source features with target features (out_size, ...), giving (num_edges, ...)."""
        y = as_features(y, "y", self.out_size, "target node")
        return pair_nodes(self._edges, self._source_features(x), y, message_op, fill_value)

    @op
    def send_recv(
        self,
        message: Callable[[Any, Any, Any], Any],
        name: str | None = None,
        *,
        src: Any = None,
        dst: Any = None,
        edge: Any = None,
        reduce_op: str | None = "sum",
    ) -> Any:
        """Reduce your own `message(src_row, dst_row, edge_row)` at the targets."""
        src, _ = as_rows(src, "src", self.num_nodes, "node")
        dst, _ = as_rows(dst, "dst", self.out_size, "target node")
        return send_over(self._edges, message, src, dst, edge, reduce_op)

    @op
    @refusing_overflow
    def recv(self, messages: ArrayLike, reduce_op: str = "sum", name: str | None = None) -> Array:
        """Reduce messages (num_edges, ...) at the targets, giving (out_size, ...)."""
        messages = as_features(messages, "messages", self.num_edges, "edge")
        return at_targets(self._edges, messages, as_reduction(reduce_op, messages=messages))

    @op
    def edge_softmax(self, logits: ArrayLike, name: str | None = None) -> Array:
        """The softmax of logits (num_edges, ...) over each node's incoming edges."""
        logits = as_features(logits, "logits", self.num_edges, "edge")
        return softmax_by_target(self._edges, logits, "logits")

    def _source_features(self, x: ArrayLike) -> Array:
        return as_features(x, "x", self.num_nodes, "node")

    def _degree(self, side: str) -> Array:
        assert self._edges.adjacency is not None
        return cast(jnp.diff(self._edges.adjacency.by(side).offsets), default_int())


@op
def make_graph(
    src_index: ArrayLike,
    dst_index: ArrayLike,
    num_nodes: IntLike,
    out_size: IntLike | None = None,
    name: str | None = None,
) -> Graph:
    """Prepare fixed edges once, for message passing that is faster on CPU.

    The edges are checked, copied and sorted on the host, so they must be concrete. There may be
    none. Paddle has no counterpart.

    Args:
        src_index: Each edge's source: E integers, in any order. -1 at either end marks padding.
        dst_index: Each edge's target.
        num_nodes: Static. The number of sources.
        out_size: Static. The number of targets; None, 0 or less means `num_nodes`.

    Returns:
        A `Graph`.

    Examples:
        >>> graph = jaxops.geometric.make_graph([0, 1, 2], [1, 1, 0], num_nodes=3)
        >>> layer = jax.jit(lambda graph, x: graph.send_u_recv(x, "max"))
        >>> layer(graph, jnp.array([1.0, 2.0, 3.0])).tolist()
        [3.0, 2.0, 0.0]
    """
    for label, index in (("src_index", src_index), ("dst_index", dst_index)):
        if not is_readable(index):
            raise error(
                TypeError,
                f"{label} must be concrete, but it is traced or spread over processes. Call "
                "make_graph outside jit and pass the graph in, or use the plain functions.",
            )
    sources = as_count(num_nodes, "num_nodes")
    check_result_size((sources,))
    targets = as_int(as_out_size(out_size, sources), "out_size")
    with jax.ensure_compile_time_eval():
        edges = as_edges(src_index, dst_index, sources, targets)
    return Graph(_prepared(edges.sources, edges.targets, sources, targets))


def _prepared(src_index: Any, dst_index: Any, num_nodes: int, out_size: int) -> Edges:
    """Copy checked edges and build their CSRs. Graphs stacked for `vmap` have batch axes."""
    src, dst = np.array(src_index, np.int32), np.array(dst_index, np.int32)
    with jax.ensure_compile_time_eval():
        adjacency = adjacency_of(src, dst, num_nodes, out_size)
        return Edges(
            jax.device_put(src), jax.device_put(dst), num_nodes, out_size, adjacency=adjacency
        )
