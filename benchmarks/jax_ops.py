"""Each workload in jaxops, and as the obvious jax.numpy code. Floats come first, then indices."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import jaxops
from benchmarks import jax_everyday, jax_networks
from jaxops import geometric, spatial

_Pair = tuple[Callable[..., Any], Callable[..., Any] | None]


def _segment_mean(values: Array, ids: Array, size: int) -> Array:
    count = jax.ops.segment_sum(jnp.ones(len(ids)), ids, size)
    return jax.ops.segment_sum(values, ids, size) / jnp.maximum(count, 1)[:, None]


def _segment_max(values: Array, ids: Array, size: int) -> Array:
    best = jax.ops.segment_max(values, ids, size)
    return jnp.where(best == -jnp.inf, 0, best)


def _pdist(x: Array) -> Array:
    i, j = np.triu_indices(len(x), 1)
    return jnp.linalg.norm(x[i] - x[j], axis=-1)


def _attention(x: Array, u: Array, v: Array, src: Array, dst: Array) -> Array:
    logits = jax.nn.leaky_relu(geometric.send_uv(u, v, src, dst))
    weights = geometric.segment_softmax(logits, dst, num_segments=len(x))
    return geometric.send_ue_recv(x, weights, src, dst, "mul")


def _plain_attention(x: Array, u: Array, v: Array, src: Array, dst: Array) -> Array:
    logits = jax.nn.leaky_relu(u[src] + v[dst])
    peaks = jax.ops.segment_max(jax.lax.stop_gradient(logits), dst, len(x))
    weights = jnp.exp(logits - peaks[dst])
    weights /= jax.ops.segment_sum(weights, dst, len(x))[dst]
    return jax.ops.segment_sum(x[src] * weights, dst, len(x))


def _gate(a: Array) -> Callable[..., Array]:
    return lambda u, v, _: u * jax.nn.sigmoid(jax.nn.leaky_relu(u + v) @ a)


def _gated(x: Array, a: Array, src: Array, dst: Array) -> Array:
    return (geometric.send_recv(_gate(a), src, dst, src=x, dst=x) ** 2).sum()


def _plain_gated(x: Array, a: Array, src: Array, dst: Array) -> Array:
    return (jax.ops.segment_sum(jax.vmap(_gate(a))(x[src], x[dst], None), dst, len(x)) ** 2).sum()


def _pair_energy(u: Array, v: Array, _: Any = None) -> Array:
    sixth = ((u - v) ** 2).sum(-1) ** -3
    return sixth * (sixth - 1)


def _radius_graph(x: Array, cell: Array) -> list[Array]:
    *edges, count = spatial.radius_graph(x, 5.0, 50 * len(x), cell=cell)
    return [count, *edges]


def _guarded_cdist(x: Array, y: Array) -> Array:
    squares = ((x[:, None] - y) ** 2).sum(-1)
    return jnp.where(squares > 0, jnp.sqrt(jnp.where(squares > 0, squares, 1)), 0)


def _forces(cdist: Callable[[Array, Array], Array]) -> Callable[[Array], Array]:
    return jax.grad(lambda x: jnp.exp(-cdist(x, x)).sum())


def _rows(x: Array) -> Array:
    return jnp.arange(len(x))[:, None]


def _put_mean(x: Array, values: Array, index: Array) -> Array:
    return x.at[_rows(x), index].add(values) / jnp.ones_like(x).at[_rows(x), index].add(1)


def _put(reduce: str) -> Callable[..., Array]:
    return lambda x, values, index: jaxops.put_along_axis(x, index, values, 1, reduce)


def _messages(message: str, reduce: str) -> dict[str, _Pair]:
    return {
        f"{message}_{reduce}": (lambda *args: geometric.send_ue_recv(*args, message, reduce), None),
        f"prepared_{message}_{reduce}": (
            lambda x, y, graph: graph.send_ue_recv(x, y, message, reduce),
            None,
        ),
    }


_ALONG_ROWS: dict[str, Callable[..., Array]] = {
    **{
        name: getattr(jnp, name)
        for name in ("sum", "prod", "max", "min", "amax", "amin", "nanmean")
    },
    "logsumexp": jax.nn.logsumexp,
    "var": functools.partial(jnp.var, ddof=1),
    "std": functools.partial(jnp.std, ddof=1),
}

# op: (jaxops, plain JAX)
OPS: dict[str, _Pair] = {
    **jax_everyday.OPS,
    **jax_networks.OPS,
    **{
        op: pair
        for message in ("add", "sub", "mul", "div")
        for reduce in ("sum", "mean", "max", "min")
        for op, pair in _messages(message, reduce).items()
    },
    "mul_sum": (
        lambda *args: geometric.send_ue_recv(*args, "mul", "sum"),
        lambda x, y, src, dst: jax.ops.segment_sum(x[src] * y, dst, len(x)),
    ),
    "u_mean": (
        lambda *args: geometric.send_u_recv(*args, "mean"),
        lambda x, src, dst: _segment_mean(x[src], dst, len(x)),
    ),
    "u_max": (
        lambda *args: geometric.send_u_recv(*args, "max"),
        lambda x, src, dst: _segment_max(x[src], dst, len(x)),
    ),
    "prepared_u_mean": (lambda x, graph: graph.send_u_recv(x, "mean"), None),
    "prepared_u_max": (lambda x, graph: graph.send_u_recv(x, "max"), None),
    "attention": (_attention, _plain_attention),
    "gated": (_gated, _plain_gated),
    "lennard_jones": (
        lambda x, src, dst: geometric.send_recv(_pair_energy, src, dst, src=x, dst=x).sum(),
        lambda x, src, dst: _pair_energy(x[src], x[dst]).sum(),
    ),
    "knn_among": (lambda x: spatial.knn(x, x, 16).distances, None),
    "knn": (lambda queries, points: spatial.knn(queries, points, 10).distances, None),
    "knn_graph": (lambda x, ids: spatial.knn_graph(x, 8, batch=ids)[0], None),
    "chamfer": (spatial.chamfer_distance, None),
    "radius": (_radius_graph, None),
    "farthest": (lambda x: spatial.farthest_point_sample(x, 1024), None),
    "cdist2": (
        jaxops.cdist,
        lambda x, y: jnp.linalg.norm(x[..., None, :] - y[..., None, :, :], axis=-1),
    ),
    "mapped_cdist": (jax.vmap(jaxops.cdist), None),
    "forces": (_forces(jaxops.cdist), _forces(_guarded_cdist)),
    "cdist1": (lambda x, y: jaxops.cdist(x, y, 1), lambda x, y: abs(x[:, None] - y).sum(-1)),
    "pdist": (jaxops.pdist, _pdist),
    "pairwise": (
        jaxops.nn.functional.pairwise_distance,
        lambda x, y: jnp.linalg.norm(x - y + 1e-6, axis=-1),
    ),
    "lu": (lambda a: jaxops.linalg.lu(a)[0], lambda a: jax.lax.linalg.lu(a)[0]),
    "slogdet": (lambda a: jaxops.linalg.slogdet(a)[1], lambda a: jnp.linalg.slogdet(a)[1]),
    **{op: (getattr(jaxops.linalg, op), getattr(jnp.linalg, op)) for op in ("solve", "det", "inv")},
    "tile": (lambda x: jaxops.tile(x, [8, 8]), lambda x: jnp.tile(x, (8, 8))),
    "expand": (
        lambda x: jaxops.expand(x, [64, 512, 512]),
        lambda x: jnp.broadcast_to(x, (64, 512, 512)),
    ),
    "take": (
        lambda x, i: jaxops.take_along_axis(x, i, 1),
        lambda x, i: jnp.take_along_axis(x, i, 1),
    ),
    "mean": (lambda x: jaxops.mean(x, 0), lambda x: x.mean(0)),
    "cartesian": (
        lambda *xs: jaxops.cartesian_prod(xs),
        lambda *xs: jnp.stack(jnp.meshgrid(*xs, indexing="ij"), -1).reshape(-1, len(xs)),
    ),
    **{
        name: (getattr(jaxops, name), getattr(jnp, name))
        for name in ("add", "subtract", "multiply", "divide", "maximum", "minimum")
    },
    **{
        name: (functools.partial(getattr(jaxops, name), axis=1), functools.partial(plain, axis=1))
        for name, plain in _ALONG_ROWS.items()
    },
    "where": (lambda x, y: jaxops.where(x > 0, x, y), lambda x, y: jnp.where(x > 0, x, y)),
    "broadcast_tensors": (lambda *xs: jaxops.broadcast_tensors(xs), jnp.broadcast_arrays),
    "expand_as": (
        lambda x: jaxops.expand_as(x, jnp.zeros(x.shape * 2)),
        lambda x: jnp.broadcast_to(x, x.shape * 2),
    ),
    "meshgrid": (jaxops.meshgrid, functools.partial(jnp.meshgrid, indexing="ij")),
    "combinations": (jaxops.combinations, lambda x: x[np.stack(np.triu_indices(len(x), 1), 1)]),
    "reshape": (lambda x: jaxops.reshape(x, [-1, 2]), lambda x: x.reshape(-1, 2)),
    "flatten": (jaxops.flatten, jnp.ravel),
    "squeeze": (lambda x: jaxops.squeeze(x[None]), lambda x: x[None].squeeze()),
    "unsqueeze": (lambda x: jaxops.unsqueeze(x, 1), lambda x: x[:, None]),
    "transpose": (lambda x: jaxops.transpose(x, [1, 0]), jnp.transpose),
    "split": (lambda x: jaxops.split(x, 2, -1), lambda x: jnp.split(x, 2, -1)),
    "assign": (jaxops.assign, jnp.copy),
    "stack": (lambda *xs: jaxops.stack(xs), lambda *xs: jnp.stack(xs)),
    "concat": (lambda *xs: jaxops.concat(xs), lambda *xs: jnp.concatenate(xs)),
    "repeat_interleave": (
        lambda x: jaxops.repeat_interleave(x, 2, 0),
        lambda x: jnp.repeat(x, 2, 0),
    ),
    "repeat_by_array": (
        lambda x, counts: jaxops.repeat_interleave(x, counts, 0, output_size=len(x)),
        lambda x, counts: jnp.repeat(x, counts, 0, total_repeat_length=len(x)),
    ),
    "topk": (lambda x: jaxops.topk(x, 2)[0], lambda x: jax.lax.top_k(x, 2)[0]),
    "gather": (jaxops.gather, lambda x, i: x[i]),
    "index_select": (lambda x, i: jaxops.index_select(x, i, 1), lambda x, i: x[:, i]),
    "gather_nd": (jaxops.gather_nd, lambda x, i: x[i[:, 0], i[:, 1]]),
    "scatter": (lambda x, v, i: jaxops.scatter(x, i, v), lambda x, v, i: x.at[i].set(v)),
    "scatter_sum": (
        lambda x, v, i: jaxops.scatter(x, i, v, False),
        lambda x, v, i: x.at[i].set(0).at[i].add(v),
    ),
    "index_add": (lambda x, v, i: jaxops.index_add(x, i, 0, v), lambda x, v, i: x.at[i].add(v)),
    "scatter_nd_add": (
        lambda x, v, i: jaxops.scatter_nd_add(x, i, v),
        lambda x, v, i: x.at[i[:, 0], i[:, 1]].add(v),
    ),
    "put_assign": (_put("assign"), lambda x, v, i: x.at[_rows(x), i].set(v)),
    "put_add": (_put("add"), lambda x, v, i: x.at[_rows(x), i].add(v)),
    "put_mean": (_put("mean"), _put_mean),
    "put_amax": (_put("amax"), lambda x, v, i: x.at[_rows(x), i].max(v)),
}
