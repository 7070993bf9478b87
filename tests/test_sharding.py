"""Every op on four devices: Auto and Explicit meshes, and inside shard_map."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import jaxops
from jaxops import geometric
from jaxops._core.sharding import vary_like
from jaxops.testing._probe import host, inexact, require_close
from jaxops.testing._records import RECORDS
from jaxops.testing._records import geometric as reference
from jaxops.testing._records.distances import cdist
from jaxops.testing._suite import expected, probe_of
from tests.helpers import assert_close, grad_of_sum, normal

DEVICES = 4


def mesh_of(kind):
    return jax.make_mesh((DEVICES,), ("d",), (kind,), devices=jax.devices("cpu"))


def split(mesh, x, axis=0):
    return jax.device_put(x, NamedSharding(mesh, P() if axis is None else P(*[None] * axis, "d")))


def with_gradients(probe):
    def run(arrays):
        def on_every_device(varied):
            return vary_like(probe.differentiable(arrays)(varied), arrays)

        results, pullback = jax.vjp(on_every_device, inexact(arrays))
        return probe.apply(arrays), pullback([r * r + 1 for r in results])[0]

    return run


@pytest.mark.parametrize("op", RECORDS)
def test_op_on_sharded_arrays(op):
    record = RECORDS[op]
    probe, axes = probe_of(record, record.typical), record.typical.batch_axes()
    run = jax.jit(with_gradients(probe))
    want = expected(record, probe, probe.arrays), host(run(probe.arrays)[1])
    for kind in (AxisType.Auto, AxisType.Explicit):
        with jax.set_mesh(mesh := mesh_of(kind)):
            got = run([split(mesh, x, axis) for x, axis in zip(probe.arrays, axes, strict=True)])
        for part, wanted in zip(got, want, strict=True):
            require_close(host(part), wanted, 1e-4, str(kind), dtypes=False)

    # Each device gets its own copy of the batched arguments, and shares the others.
    def on_device(arrays):
        own = [x if axis is None else x[0] for x, axis in zip(arrays, axes, strict=True)]
        return jax.tree.map(lambda x: x[None], with_gradients(probe)(own))

    with jax.set_mesh(mesh):
        stacked = [
            split(mesh, x, None) if axis is None else split(mesh, np.stack([x] * DEVICES))
            for x, axis in zip(probe.arrays, axes, strict=True)
        ]
        results, gradients = jax.jit(jax.shard_map(on_device, out_specs=P("d")))(stacked)
    require_close([r[-1] for r in host(results)], want[0], 1e-4, "shard_map", dtypes=False)
    shares = [
        DEVICES if axis is None else 1
        for x, axis in zip(probe.arrays, axes, strict=True)
        if inexact([x])
    ]
    per_device = [g[-1] / share for g, share in zip(host(gradients), shares, strict=True)]
    require_close(per_device, want[1], 1e-4, "gradients in shard_map")


SRC, DST = np.random.default_rng(0).integers(-1, 5, (2, 44), np.int32)
X, WEIGHTS = np.round(normal(5, 8)), np.round(normal(44, 1, seed=1))  # Whole numbers, for ties.


def assert_gathers_nothing(function, *args):
    text = jax.jit(function).lower(*args).compile().as_text()
    assert "all-gather" not in text
    assert "all-to-all" not in text
    return text


@pytest.mark.usefixtures("short_loops")
@pytest.mark.parametrize(
    ("reduce", "sorts"), [("sum", False), ("mean", False), ("max", False), ("max", True)]
)
def test_sharded_edges_stay_where_they_are(reduce, sorts, request):
    if sorts:
        request.getfixturevalue("always_sort")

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


@pytest.mark.usefixtures("short_loops")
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


@pytest.mark.usefixtures("short_loops")
@pytest.mark.parametrize("manual", [False, True])
def test_cdist_keeps_sharded_rows_sharded(manual):
    x, y = normal(28, 12), normal(5, 12, seed=1)
    op = (
        jax.shard_map(jaxops.cdist, in_specs=(P("d"), P()), out_specs=P("d"))
        if manual
        else jaxops.cdist
    )

    def step(x, y):
        return op(x, y), grad_of_sum(op, x, y, argnums=(0, 1))

    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        args = split(mesh, x), split(mesh, y, None)
        assert "[28" not in assert_gathers_nothing(step, *args)
        distances, gradients = jax.jit(step)(*args)
    assert distances.sharding.spec[0] == gradients[0].sharding.spec[0] == "d"
    assert_close(distances, cdist(x.astype(float), y), rtol=1e-3)
    assert_close(gradients[1], ((y - x[:, None]) / cdist(x, y)[..., None]).sum(0), atol=1e-4)


def test_vmap_over_an_explicit_axis():
    x, index = normal(8, 5), np.int32([4, 0, 0])
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        mapped = jax.vmap(lambda row: jaxops.mean(jaxops.gather(row, index)))
        assert_close(mapped(split(mesh, x)), x[:, index].mean(1), atol=1e-6)
        assert_close(grad_of_sum(mapped, split(mesh, x)), [[2 / 3, 0, 0, 0, 1 / 3]] * 8)
