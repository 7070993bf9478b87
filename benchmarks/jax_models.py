"""GATv2 and SchNet, written once over the graph ops of jaxops or their plain JAX forms."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jax import Array

import jaxops
from benchmarks.training import CUTOFF, GAUSSIANS, HEADS


def _send_recv(
    message: Callable[..., Array],
    *ends: Array,
    src: Array,
    dst: Any = None,
    edge: Any = None,
    reduce_op: str | None = "sum",
) -> Array:
    messages = jax.vmap(message)(src[ends[0]], None if dst is None else dst[ends[1]], edge)
    return jax.ops.segment_sum(messages, ends[1], len(src)) if reduce_op else messages


def _edge_softmax(logits: Array, _: Array, dst: Array, count: int) -> Array:
    weights = jnp.exp(logits - jax.ops.segment_max(jax.lax.stop_gradient(logits), dst, count)[dst])
    return weights / jax.ops.segment_sum(weights, dst, count)[dst]


PLAIN = SimpleNamespace(
    send_recv=_send_recv,
    edge_softmax=_edge_softmax,
    send_ue_recv=lambda x, y, src, dst, _: jax.ops.segment_sum(x[src] * y, dst, len(x)),
)


def loss_of_gatv2(weights: Any, ops: Any, x: Array, src: Array, dst: Array, labels: Array) -> Array:
    """Two layers of four heads, and a linear classifier."""

    def attend(x: Array, layer: Any) -> Array:
        def score(u: Array, v: Array, _: None) -> Array:
            return (jax.nn.leaky_relu(u + v, 0.2) * layer["score"]).sum(-1, keepdims=True)

        u, v = ((x @ layer[end]).reshape(len(x), HEADS, -1) for end in ("source", "target"))
        logits = ops.send_recv(score, src, dst, src=u, dst=v, reduce_op=None)
        shares = ops.edge_softmax(logits, src, dst, len(x))
        return jax.nn.elu(ops.send_ue_recv(u, shares, src, dst, "mul").reshape(x.shape))

    for layer in weights["layers"]:
        x = attend(x, layer)
    return optax.softmax_cross_entropy_with_integer_labels(x @ weights["head"], labels).mean()


def _shifted_softplus(x: Array) -> Array:
    return jax.nn.softplus(x) - jnp.log(2)


def loss_of_schnet(
    weights: Any,
    ops: Any,
    x: Array,
    offsets: Array,
    forces: Array,
    src: Array,
    dst: Array,
    species: Array,
) -> Array:
    """Three interactions, trained on the energy and on its gradient."""
    centres, spacing = jnp.linspace(0, CUTOFF, GAUSSIANS), CUTOFF / (GAUSSIANS - 1)

    def interact(h: Array, lengths: Array, layer: Any) -> Array:
        def filtered(u: Array, _: None, length: Array) -> Array:
            basis = jnp.exp(-0.5 * ((length - centres) / spacing) ** 2)
            fade = (jnp.cos(length * (jnp.pi / CUTOFF)) + 1) / 2
            return u * (_shifted_softplus(basis @ layer["basis"]) @ layer["filter"]) * fade

        total = ops.send_recv(filtered, src, dst, src=h @ layer["before"], edge=lengths)
        return h + _shifted_softplus(total @ layer["after"]) @ layer["out"]

    def length_of(u: Array, v: Array, offset: Array) -> Array:
        return jnp.linalg.norm(u + offset - v)

    def energy(x: Array) -> Array:
        lengths = ops.send_recv(length_of, src, dst, src=x, dst=x, edge=offsets, reduce_op=None)
        h = jaxops.gather(weights["embedding"], species)
        for layer in weights["layers"]:
            h = interact(h, lengths, layer)
        return (h @ weights["head"]).sum()

    value, gradient = jax.value_and_grad(energy)(x)
    return (value / len(x)) ** 2 + ((gradient + forces) ** 2).mean()
