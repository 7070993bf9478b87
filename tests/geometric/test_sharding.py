"""Edges that are split over four devices."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from jaxops import geometric
from jaxops._ops.geometric import records as reference
from tests.geometric.graphs import IMPLEMENTATIONS
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    grad_of_sum,
    in_ci,
    mesh_of,
    normal,
    on,
    split,
)

pytestmark = pytest.mark.sampled

SRC, DST = np.random.default_rng(0).integers(-1, 5, (2, 44), np.int32)
X, WEIGHTS = np.round(normal(5, 8)), np.round(normal(44, 1, seed=1))  # Whole numbers, for ties.


@on(*IMPLEMENTATIONS)
@pytest.mark.parametrize("reduce", ["max", "mean", in_ci("sum")])
def test_sharded_edges_stay_where_they_are(reduce):

    def layer(x, y, src, dst):
        return geometric.send_ue_recv(x, y, src, dst, "mul", reduce)

    def step(*args):
        return layer(*args), grad_of_sum(layer, *args, argnums=(0, 1))

    mesh = mesh_of(AxisType.Explicit)
    args = [X, *(split(mesh, a) for a in (WEIGHTS, SRC, DST))]
    with jax.set_mesh(mesh):
        assert "[44" not in assert_gathers_nothing(step, *args)
        result, gradients = jax.jit(step)(*args)
    assert_close(result, reference.send_ue_recv(X, WEIGHTS, SRC, DST, "mul", reduce))
    for got, want in zip(
        gradients, grad_of_sum(layer, X, WEIGHTS, SRC, DST, argnums=(0, 1)), strict=True
    ):
        assert_close(got, want, atol=1e-6)


def test_attention_over_sharded_edges():
    def attention(x, src, dst):
        return geometric.segment_softmax(
            geometric.send_uv(x, x, src, dst, "mul"), dst, num_segments=5
        )

    mesh = mesh_of(AxisType.Explicit)
    args = [X, split(mesh, SRC), split(mesh, DST)]
    weights = attention(*args)  # Eagerly, and with no mesh in context.
    assert weights.sharding.spec[0] == "d"
    assert_close(weights, reference.segment_softmax(reference.send_uv(X, X, SRC, DST, "mul"), DST))
    with jax.set_mesh(mesh):
        assert_gathers_nothing(jax.grad(lambda *args: (attention(*args) ** 2).sum()), *args)


@on(*IMPLEMENTATIONS)
def test_edge_loop_inside_shard_map():
    @jax.shard_map(in_specs=(P(), P("d"), P("d"), P("d")), out_specs=P())
    def layer(*args):
        return jax.lax.psum(geometric.send_ue_recv(*args, "mul"), "d")

    def step(x, *edges):
        return jax.jvp(lambda x: layer(x, *edges), (x,), (x,))[1], grad_of_sum(layer, x, *edges)

    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        args = [split(mesh, X, None), *(split(mesh, a) for a in (WEIGHTS, SRC, DST))]
        assert_gathers_nothing(step, *args)
        tangent, gradient = jax.jit(step)(*args)
    assert_close(tangent, reference.send_ue_recv(X, WEIGHTS, SRC, DST, "mul"))
    assert_close(gradient, reference.send_ue_recv(np.ones_like(X), WEIGHTS, DST, SRC, "mul"))


@pytest.mark.parametrize("reduce", ["max", "min"])
def test_nan_on_one_device(reduce):
    src, dst = (split(mesh_of(AxisType.Explicit), np.int32(ends)) for ends in (range(4), [0] * 4))
    got = geometric.send_u_recv(np.float32([1, 2, np.nan, 9]), src, dst, reduce)
    assert_close(got, [np.nan, 0, 0, 0])
