"""Traces the user's message function for one edge, and diagnoses the usual mistakes in it."""

import sys
from collections.abc import Callable
from typing import Any

import jax

from jaxops._core.errors import error
from jaxops._core.faults import collect_faults
from jaxops._core.internals.jaxprs import Traced, without_closure

_KEYWORDS = ("src", "dst", "edge")
_PROBE_EDGE_COUNT = 1009  # Unlike any size that the message is likely to hold.
_STATEFUL = (
    "message must be pure, but it stores or changes a value outside itself. Create a layer's "
    "parameters before send_recv: in Flax Linen, call the layer once on a row of zeros, and "
    "for a wrapped one, as by nn.remat, also skip send_recv while self.is_initializing(). Apply a "
    "layer that updates statistics to the result of reduce_op=None. For dropout, pass "
    "edge=jax.random.split(key, num_edges) and give the layer that edge's key."
)


def trace_message(message: Callable[..., Any], structure: Any, rows: list[Any]) -> Traced:
    """`message` as a function of the leaves of its three arguments, for rows like these."""

    def of_leaves(*leaves: Any) -> Any:
        with collect_faults(None):
            return message(*jax.tree.unflatten(structure, leaves))

    try:
        traced = without_closure(of_leaves, *rows)
    except Exception as failure:
        if (named := _diagnosis(failure, of_leaves, structure, rows)) is None:
            raise
        raise named from failure
    # Flax Linen's layers store state without a check. Searching for leaked tracers is slow, so it
    # is done only if Linen is imported.
    if "flax.linen" in sys.modules and traced.leaks():
        raise error(ValueError, _STATEFUL)
    if traced.shares_random_bits:
        raise error(
            ValueError,
            "message draws random numbers from a key that all edges share, so they would all get "
            "the same. Pass edge=jax.random.split(key, num_edges) and draw from that edge's key, "
            "as in Flax's dropout(x, rng=key); or draw before send_recv, if they should share.",
        )
    return traced


def _diagnosis(
    failure: Exception, of_leaves: Callable[..., Any], structure: Any, rows: list[Any]
) -> Exception | None:
    text, arguments = str(failure), jax.tree.unflatten(structure, rows)
    if "different trace level" in text:  # Flax NNX guards its state.
        return error(ValueError, _STATEFUL)
    missing = [name for name, x in zip(_KEYWORDS, arguments, strict=True) if x is None]
    if missing and "None" in text:
        listed = " or ".join(f"{name}=" for name in missing)
        return error(
            TypeError,
            f"message failed on a None, which it gets for features that are not given: pass "
            f"{listed} if it uses them. It raised: {text}",
        )
    try:
        jax.eval_shape(
            of_leaves, *(jax.ShapeDtypeStruct((_PROBE_EDGE_COUNT, *x.shape), x.dtype) for x in rows)
        )
    except Exception:
        return None
    shapes = jax.tree.map(lambda x: list(x.shape), arguments)
    return error(
        ValueError,
        f"message is written for all edges at once, but gets the rows of one edge, of shapes "
        f"{shapes}. Leave out the axis of edges, or count axes from the end. It raised: {text}",
    )
