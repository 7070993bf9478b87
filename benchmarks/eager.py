"""What one eager call on a tiny array costs."""

import timeit
from collections.abc import Callable
from typing import Any


def eager_costs() -> list[dict[str, Any]]:
    """Microseconds per call, for each core op and its jax.numpy counterpart."""
    import jax
    import jax.numpy as jnp

    import jaxops

    x, v, i = jnp.eye(3) + 1, jnp.ones(3), jnp.array([0, 2, 1])
    column, weights = i[:, None], v[:, None]
    calls: dict[str, tuple[Callable[[], Any], Callable[[], Any]]] = {
        "expand": (lambda: jaxops.expand(v, [2, 3]), lambda: jnp.broadcast_to(v, (2, 3))),
        "broadcast_to": (
            lambda: jaxops.broadcast_to(v, [2, 3]),
            lambda: jnp.broadcast_to(v, (2, 3)),
        ),
        "tile": (lambda: jaxops.tile(x, [2, 2]), lambda: jnp.tile(x, (2, 2))),
        "reshape": (lambda: jaxops.reshape(x, [-1]), lambda: jnp.reshape(x, -1)),
        "meshgrid": (lambda: jaxops.meshgrid(v, v), lambda: jnp.meshgrid(v, v, indexing="ij")),
        "cartesian_prod": (
            lambda: jaxops.cartesian_prod([v, v]),
            lambda: jnp.stack(jnp.meshgrid(v, v, indexing="ij"), -1).reshape(-1, 2),
        ),
        "assign": (lambda: jaxops.assign(x), lambda: jnp.copy(x)),
        "take_along_axis": (
            lambda: jaxops.take_along_axis(x, column, 1),
            lambda: jnp.take_along_axis(x, column, 1),
        ),
        "mean": (lambda: jaxops.mean(x, 0), lambda: jnp.mean(x, 0)),
        "pairwise_distance": (
            lambda: jaxops.nn.functional.pairwise_distance(x, x),
            lambda: jnp.linalg.norm(x - x + 1e-6, axis=-1),
        ),
        "lu": (lambda: jaxops.linalg.lu(x), lambda: jax.scipy.linalg.lu_factor(x)),
        "send_ue_recv": (
            lambda: jaxops.geometric.send_ue_recv(x, weights, i, i),
            lambda: jax.ops.segment_sum(x[i] + weights, i, 3),
        ),
        "add": (lambda: jaxops.add(x, x), lambda: jnp.add(x, x)),
        "sum": (lambda: jaxops.sum(x), lambda: jnp.sum(x)),
        "concat": (lambda: jaxops.concat([x, x]), lambda: jnp.concatenate([x, x])),
        "scatter": (lambda: jaxops.scatter(x, i, x), lambda: x.at[i].set(x)),
        "cdist": (lambda: jaxops.cdist(x, x), lambda: jnp.linalg.norm(x[:, None] - x, axis=-1)),
        "solve": (lambda: jaxops.linalg.solve(x, v), lambda: jnp.linalg.solve(x, v)),
    }

    def cost(call: Callable[[], Any]) -> float:
        jax.block_until_ready(call())
        return round(min(timeit.repeat(call, number=200, repeat=7)) / 200 * 1e6, 1)

    return [
        {"title": op, "jaxops": cost(ours), "plain": cost(plain)}
        for op, (ours, plain) in calls.items()
    ]
