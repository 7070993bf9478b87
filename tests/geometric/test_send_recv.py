"""send_recv on each of its loops, against the plain gather and scatter in float64."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType
from jax.sharding import PartitionSpec as P

from jaxops import geometric
from jaxops._ops.geometric.custom import messages
from jaxops._ops.geometric.custom.steps import run_program
from jaxops.nn.functional import embedding
from jaxops.testing import check_op
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    chosen,
    f32,
    grad_of_sum,
    in_ci,
    kernel_calls,
    megabytes,
    mesh_of,
    names_of,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    spec,
    split,
    with_gradients,
)

pytestmark = pytest.mark.sampled

EVERY_IMPLEMENTATION = on(*names_of(run_program))


def plain_send_recv(message, src_index, dst_index, *, src, dst, edge, reduce_op):
    """`send_recv` by gather and segment ops. The edges must be concrete; padding is removed."""
    real = np.flatnonzero((src_index >= 0) & (dst_index >= 0))
    ids, count = dst_index[real], len(jax.tree.leaves(dst)[0])
    picks = zip((src, dst, edge), (src_index[real], ids, real), strict=True)
    sent = jax.vmap(message)(*(jax.tree.map(lambda x, i=i: x[i], tree) for tree, i in picks))

    def reduce(x):
        if reduce_op is None:
            return jnp.zeros((len(src_index), *x.shape[1:])).at[real].set(x)
        degrees = np.bincount(ids, minlength=count).reshape(-1, *[1] * (x.ndim - 1))
        found = getattr(jax.ops, f"segment_{reduce_op.replace('mean', 'sum')}")(x, ids, count)
        return jnp.where(
            degrees > 0, found / (degrees.clip(1) * 1.0 if reduce_op == "mean" else 1), 0
        )

    return jax.tree.map(reduce, sent)


def problem(edges=45, nodes=9):
    """Points, features, weights and edges. Self-loops become padding, whose strength is NaN."""
    src, dst = np.random.default_rng(0).integers(0, nodes - 1, (2, edges), np.int32)
    src[src == dst], dst[0] = -1, -1
    strengths = np.where((src < 0) | (dst < 0), f32(nan), normal(edges))
    return (normal(nodes, 3), normal(nodes, 16, seed=1), normal(16, 16) / 4, strengths), (src, dst)


def layer(floats, ends, reduce_op, send=geometric.send_recv):
    x, h, weights, strengths = floats

    def message(source, target, strength):
        length = jnp.linalg.norm(source["x"] - target)  # Its gradient is NaN on a self-loop.
        return jnp.tanh(source["h"] * length @ weights) * strength, {"length": length}

    return send(message, *ends, src={"x": x, "h": h}, dst=x, edge=strengths, reduce_op=reduce_op)


def loss_of(floats, ends, reduce_op, send=geometric.send_recv):
    rows, more = layer(floats, ends, reduce_op, send)
    return jnp.sin(rows).sum() + (more["length"] ** 2).sum()


def derivatives(floats, ends, reduce_op, send=geometric.send_recv, order=1):
    loss = functools.partial(loss_of, ends=ends, reduce_op=reduce_op, send=send)
    if order == 1:
        return jax.value_and_grad(loss)(floats)
    on_forces = jax.grad(lambda floats: (jax.grad(loss)(floats)[0] ** 2).sum())
    shifts = jax.tree.map(jnp.ones_like, floats)
    return on_forces(floats), jax.jvp(jax.grad(loss), (floats,), (shifts,))[1]


@functools.cache
def in_double(reduce_op, order=1, **sizes):
    floats, ends = problem(**sizes)
    with jax.enable_x64(True):
        plain = functools.partial(derivatives, ends=ends, reduce_op=reduce_op, order=order)
        return jax.jit(functools.partial(plain, send=plain_send_recv))(
            [x.astype(float) for x in floats]
        )


def assert_trees_close(got, want):
    for a, b in zip(jax.tree.leaves(got), map(np.asarray, jax.tree.leaves(want)), strict=True):
        assert_close(a, b, atol=1e-4 * abs(b).max())


@EVERY_IMPLEMENTATION
@pytest.mark.parametrize(
    ("reduce_op", "order"),
    [("sum", 2), ("mean", 1), ("max", 1), (None, 1), in_ci("min", 2), in_ci("sum", 1)],
)
def test_pytrees_closures_and_padding(reduce_op, order):
    got = jax.jit(functools.partial(derivatives, reduce_op=reduce_op, order=order))(*problem())
    assert_trees_close(got, in_double(reduce_op, order))


@EVERY_IMPLEMENTATION
@pytest.mark.parametrize("reduce_op", ["mean", in_ci("max"), in_ci(None)])
def test_an_unused_result_harms_no_gradient(reduce_op):
    ends = np.arange(20, dtype=np.int32)

    def total(x, zeros):
        def message(u, v, zero):
            return u**2 + zero**0.5, jnp.linalg.norm(u - v)  # Both have infinite derivatives.

        tables = {"src": x, "dst": x, "edge": zeros}
        return geometric.send_recv(message, ends, ends, **tables, reduce_op=reduce_op)[0].sum()

    def by_x(x, zeros):
        return jax.grad(total, (0, 1))(x, zeros)[0]

    x, zeros = normal(20, 2), np.zeros(20, np.float32)
    assert_close(run(by_x, x, zeros), 2 * x)
    twice = jax.grad(lambda *args: by_x(*args).sum(), (0, 1))
    assert_trees_close(run(twice, x, zeros), (np.full(x.shape, 2.0), zeros))


def test_few_edges_need_no_loop_and_no_new_program(compilations):
    assert_trees_close(jax.jit(derivatives, static_argnums=2)(*problem(), "sum"), in_double("sum"))
    floats, ends = jax.device_put(problem())
    layer(floats, ends, "sum")
    before = compilations()
    layer(floats, ends, "sum")
    assert compilations() == before


@pytest.mark.parametrize("edges", [3, 20_000])
def test_only_padding_gives_zeros(edges):
    floats, (src, dst) = problem(edges)
    found = jax.jit(derivatives, static_argnums=2)(floats, (src * 0 - 1, dst), "sum")
    assert not any(np.asarray(x).any() for x in jax.tree.leaves(found))


@pytest.mark.usefixtures("either_choice")
@pytest.mark.parametrize("dtype", [jnp.float32, jnp.bfloat16])
def test_a_maximum_of_computed_messages_loses_no_gradient(dtype):
    src, dst = np.random.default_rng(0).integers(0, 100, (2, 5000), np.int32)

    def total(bias, x, w):
        def message(u, v, _):
            return (u * 1.37 - v) @ w + bias.astype(dtype)

        best = geometric.send_recv(message, src, dst, src=x * 0.3, dst=x, reduce_op="max")
        return best.astype(jnp.float32).sum()

    arrays = normal(48), normal(100, 16, dtype=dtype), normal(16, 48, dtype=dtype)
    assert_close(
        run(jax.grad(total), *arrays), np.full(48, 100), 1e-5 if dtype == jnp.float32 else 0.02
    )


@EVERY_IMPLEMENTATION
def test_ties_nan_integers_and_range():
    ends = np.zeros(9, np.int32), np.int32([0, 0, 0, 1, 1, 2, 2, 2, 2])

    def reduce(values, reduce_op):
        return geometric.send_recv(
            lambda _, __, x: x, *ends, edge=values, reduce_op=reduce_op, out_size=4
        )

    values = f32([0.0, -0.0, -1, nan, 9, *[3e38] * 4])
    best, pullback = jax.vjp(lambda x: reduce(x, "max"), values)
    assert_close(best, [0, nan, 3e38, 0])
    assert_close(pullback(np.ones(4, np.float32))[0], [0.5, 0.5, 0, 1, 0, *[0.25] * 4])
    means = reduce((values, np.int8([-9, 1, 0, 127, 127, 1, 1, 1, 0])), "mean")
    assert_close(means[0], [-1 / 3, nan, 3e38, 0])
    assert (means[1].dtype, means[1].tolist()) == (np.int8, [-2, 127, 0, 0])


@pytest.mark.exhaustive
@on("chunks")
def test_transformations():
    floats, ends = problem()
    ends = tuple(np.where(np.isnan(floats[3]), -1, end) for end in ends)
    arrays = (*floats[:3], np.nan_to_num(floats[3]))

    def smooth(x, weights, src, dst):
        return geometric.send_recv(lambda u, v, _: jnp.sin(u @ weights) * v, src, dst, src=x, dst=x)

    check_op(smooth, *arrays[1:3], *ends, skip=["dtypes", "empty", "computed"])


@on("native", "chunks")
def test_a_linear_message_can_be_transposed():
    (_, h, weights, _), (src, dst) = problem()

    def spread(h, act=lambda u: u):
        return geometric.send_recv(lambda u, *_: act(u @ weights), src, dst, src=h)

    real, want = (src >= 0) & (dst >= 0), np.zeros(h.shape)
    np.add.at(want, src[real], h[dst[real]] @ weights.T)
    assert_close(jax.linear_transpose(spread, h)(h)[0], want, atol=1e-5)
    with pytest.raises(NotImplementedError, match="not linear"):
        jax.linear_transpose(lambda h: spread(h, jnp.tanh), h)(h)


@on("native", "chunks")
def test_random_keys_and_closed_over_indices():
    keys, ids = jax.random.split(jax.random.key(0), 40), np.arange(40, dtype=np.int32) % 5

    @jax.jit
    def noisy(table, index):
        def message(_, __, key):
            return jax.random.uniform(key) * table[index]

        return geometric.send_recv(message, ids, ids, edge=keys, out_size=5)

    want = np.bincount(ids, jax.vmap(jax.random.uniform)(keys))
    assert_close(grad_of_sum(noisy, f32([3, 2]), 1), [0, want.sum()])
    assert_close(noisy(f32([3, 2]), 1), 2 * want)


@on("native")
@pytest.mark.parametrize("reduce_op", ["mean", in_ci("max"), in_ci(None)])
def test_edges_split_over_devices_are_looped_over(reduce_op):
    (x, h, weights, strengths), ends = problem(edges=48)

    def step(x, h, strengths, ends):
        return jax.grad(lambda h: loss_of((x, h, weights, strengths), ends, reduce_op))(h)

    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        arrays = split(mesh, x, None), split(mesh, h, None), *split(mesh, (strengths, ends))
        assert_gathers_nothing(step, *arrays)
        assert_trees_close(jax.jit(step)(*arrays), in_double(reduce_op, edges=48)[1][1])


@pytest.mark.parametrize("reduce_op", ["mean", in_ci("max"), in_ci(None)])
def test_split_edges_with_weights_on_the_same_mesh(reduce_op, monkeypatch):
    monkeypatch.setattr(messages, "AT_ONCE_ELEMENTS", 0)
    (x, h, weights, strengths), ends = problem(edges=48)
    step = functools.partial(derivatives, reduce_op=reduce_op)
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        floats = [*(split(mesh, a, None) for a in (x, h, weights)), split(mesh, strengths)]
        ends = [split(mesh, end) for end in ends]
        assert_gathers_nothing(step, floats, ends)
        assert_trees_close(jax.jit(step)(floats, ends), in_double(reduce_op, edges=48))


@on("native")
def test_shared_weights_inside_shard_map_beside_a_device_of_padding():
    (x, h, weights, strengths), (src, dst) = problem(edges=48)
    longer = [np.concatenate([a, np.full(16, -1, a.dtype)]) for a in (strengths, src, dst)]

    def loss(weights, strengths, src, dst):
        @jax.shard_map(in_specs=(P(), P("d"), P("d"), P("d")), out_specs=P())
        def on_device(weights, strengths, *ends):
            return jax.lax.psum(layer((x, h, weights, strengths), ends, "sum")[0], "d")

        return jnp.sin(on_device(weights, strengths, src, dst)).sum()

    with jax.set_mesh(mesh_of(AxisType.Auto)):
        got = jax.jit(jax.grad(loss))(weights, *longer)
    assert_trees_close(got, in_double("sum", edges=48)[1][2])


@pytest.mark.exhaustive
@needs_kernels
def test_a_real_size_takes_the_kernels_and_sorts_once():
    floats, ends = problem(edges=30_000, nodes=500)
    step = functools.partial(derivatives, reduce_op="sum")
    assert_trees_close(run(step, floats, ends), in_double("sum", edges=30_000, nodes=500))
    calls = kernel_calls(step, floats, ends)
    assert calls["build_csr"] == 1
    assert {"gather_rows", "add_rows", "small_product", "small_sum"} <= set(calls)


@needs_kernels
def test_the_sum_at_a_high_degree_node_is_accurate():
    src, dst = np.arange(2 * 10**6, dtype=np.int32) % 2, np.zeros(2 * 10**6, np.int32)
    send = functools.partial(geometric.send_recv, lambda u, *_: u / 10, src, dst)
    total, gradients = jax.value_and_grad(lambda x: send(src=x).sum())(np.ones(5000, np.float32))
    assert_close(total, 2e5, 1e-4)
    assert_close(gradients[:3], [1e5, 1e5, 0], 1e-4)


def test_a_pair_potential_sorts_nothing_and_no_transformation_stores_its_edges():
    rng, count = np.random.default_rng(0), 40_000
    x, (src, dst) = normal(900, 3), rng.integers(0, 900, (2, count), np.int32)
    src[::7] = -1

    def energy(x, src, dst):
        def spring(u, v, _):
            return jnp.sin(((u - v) ** 2).sum())

        return geometric.send_recv(spring, src, dst, src=x, dst=x).sum()

    vectors = (x[src].astype(float) - x[dst]) * (src >= 0)[:, None]
    pulls, want = 2 * np.cos((vectors**2).sum(1))[:, None] * vectors, np.zeros(x.shape)
    np.add.at(want, src, pulls)
    np.add.at(want, dst, -pulls)
    assert_close(run(jax.grad(energy), x, src, dst), want, 0, 1e-3)
    assert "build_csr" not in kernel_calls(jax.grad(energy), x, src, dst)
    assert megabytes(jax.hessian(energy), x, src, dst) < 120  # The result takes 29.

    def total(x, *ends):
        return jax.lax.scan(lambda x, _: (x * 0.9, energy(x, *ends)), x, length=100)[1].sum()

    # Each step's vectors would take 0.5, and a copy of its indices 0.3.
    assert megabytes(jax.grad(total), x, src, dst) < 10


@pytest.mark.parametrize(
    "use",
    [lambda w, kind, x: w[kind] * x, lambda w, kind, x: w @ (x * jnp.eye(2)[kind])],
    ids=["read", "product"],
)
def test_the_weights_of_a_narrow_message_get_accurate_gradients(use):
    ends, strengths = np.arange(250_000, dtype=np.int32) % 900, np.full(250_000, 0.1, np.float32)

    def energy(weights, kinds, ends, strengths):
        def message(kind, _, strength):
            return use(weights, kind, strength)

        return geometric.send_recv(message, ends, ends, src=kinds, edge=strengths).sum()

    got = run(jax.grad(energy), np.ones(2, np.float32), np.zeros(900, np.int32), ends, strengths)
    assert_close(got, [strengths.astype(float).sum(), 0], 1e-4)


def test_messages_of_edge_features_alone_sort_nothing():
    def send(rows, ends):
        return geometric.send_recv(lambda _, __, e: 2 * e, ends, ends, edge=rows, reduce_op=None)

    rows, ends = normal(20_000, 8), np.arange(20_000, dtype=np.int32) - 1
    assert megabytes(send, rows, ends) < 2
    assert_close(run(send, rows, ends), 2 * rows * (ends[:, None] >= 0))


@pytest.mark.parametrize("wrap", [jax.jit, jax.checkpoint])
def test_a_wide_value_inside_an_inner_call_is_seen(wrap):
    def send(x, a, ends):
        message = wrap(lambda u, *_: jnp.tanh(u @ a) @ a.T)
        return geometric.send_recv(message, ends, ends, src=x)

    assert megabytes(send, spec(100, 3), spec(3, 2048), spec(16_000, dtype=np.int32)) < 16


def test_padding_leaves_an_infinite_derivative_as_it_is():
    send = functools.partial(geometric.send_recv, lambda u, *_: u**0.5, [1, 0, -1], [0, 0, 0])
    assert_close(grad_of_sum(lambda x: send(src=x), f32([0, 4])), [np.inf, 0.25])


def test_out_size_cuts_or_pads_the_targets():
    send = functools.partial(geometric.send_recv, lambda u, v, _: u * v, [1, 0], [0, 1])
    tables = {"src": f32([2, 3]), "dst": f32([5, 7, 11])}
    assert send(**tables, out_size=2).tolist() == [15, 14]
    assert send(**tables, out_size=4).tolist() == [15, 14, 0, 0]


@pytest.mark.exhaustive
@pytest.mark.usefixtures("either_choice")
@pytest.mark.parametrize("reduce_op", ["sum", in_ci("max")])
def test_no_array_of_edges_by_features_at_second_order(reduce_op):
    def gradients(x, a, src, dst):
        def message(u, v, _):
            return u * jax.nn.sigmoid((u + v) @ a)

        send = functools.partial(geometric.send_recv, message, src, dst, reduce_op=reduce_op)
        return jax.grad(lambda x: (send(src=x, dst=x) ** 2).sum())(x)

    ends = [spec(10**6, dtype=np.int32)] * 2
    assert megabytes(with_gradients(gradients), spec(5000, 64), spec(64), *ends) < 64  # Not 256.
    assert "run_program.blocks" in chosen(
        gradients, spec(5000, 64), spec(64), *ends, platform="cuda"
    )


def test_a_graph_is_an_argument_of_check_op():
    graph = geometric.make_graph([0, 1, 2, -1], [2, 2, 0, 1], 3)
    assert (graph.src_index.tolist(), graph.dst_index.tolist()) == ([0, 1, 2, -1], [2, 2, 0, 1])
    check_op(
        lambda graph, x: graph.send_u_recv(x), graph, normal(3, 2), skip=["dtypes", "computed"]
    )


@pytest.mark.parametrize("count", [1500, 30_000])
def test_the_gradient_of_a_half_precision_table_in_a_message(count):
    ends, kinds = np.arange(count) % 500, np.arange(count) % 3

    def total(table, x, ends, kinds):
        sums = geometric.send_recv(
            lambda u, _, kind: u * table[kind], ends, ends, src=x, edge=kinds
        )
        return sums.astype(float).sum()

    table, x = jnp.ones((3, 32), jnp.bfloat16), jnp.ones((500, 32), jnp.bfloat16)
    found = jax.jit(jax.grad(total))(table, x, ends, kinds)
    assert_close(found.astype(float), np.full((3, 32), count / 3), rtol=2**-7)  # Rounded twice.


def test_the_gradient_of_a_half_precision_factor_is_summed_in_float32():
    def total(w, x, index):
        sums = jax.vmap(lambda x: geometric.send_recv(lambda u, v, _: u * w, index, index, src=x))
        return sums(x).astype(jnp.float32).sum()

    x, index = jnp.ones((2048, 8, 16), jnp.bfloat16), np.arange(20, dtype=np.int32) % 8
    gradient = run(jax.grad(total), jnp.ones(16, jnp.bfloat16), x, index)
    assert_close(gradient, np.full(16, 2048 * 20))


def test_small_graphs_share_edge_features_without_copying_them():
    def ours(w, features, ends):
        return geometric.send_recv(
            lambda u, v, e: jnp.tanh(e @ w), ends, ends, edge=features, out_size=30
        )

    def plain(w, features, ends):
        return jax.ops.segment_sum(jnp.tanh(features @ w), ends, 30)

    def gradient(layer):
        return jax.grad(lambda *args: (jax.vmap(layer, (None, None, 0))(*args) ** 2).sum())

    ends = np.random.default_rng(0).integers(-1, 30, (1024, 60), np.int32)
    args = normal(768, 2) / 30, normal(60, 768, seed=1), ends
    assert megabytes(gradient(ours), *args) < 10  # A copy for each graph takes 189 MB.
    want = jax.jit(gradient(plain))(*args)
    assert_close(jax.jit(gradient(ours))(*args), want, atol=1e-4 * abs(want).max())


def _lookup(table, u, kind):
    return u * table[kind]


HALF_PRECISION_READS = {
    "checkpoint": jax.checkpoint(_lookup),
    "checkpoint of jit": jax.checkpoint(jax.jit(_lookup)),
    "cond": lambda *xs: jax.lax.cond(xs[0][0, 0] < 9, _lookup, lambda _, u, __: u, *xs),
    "scan": lambda w, u, i: jax.lax.scan(lambda u, w: (_lookup(w, u, i), None), u, w[None])[0],
    "take": lambda w, u, i: u * jnp.take(w, i, 0),
    "where": lambda w, u, i: jnp.where(i == 0, w[0], jnp.where(i == 1, w[1], w[2])),
    "stack": lambda w, u, i: jnp.concatenate([w, u[None]])[i],
    "maximum": lambda w, u, i: jnp.maximum(w, u[None] - 1)[i],
}


@pytest.mark.parametrize("way", HALF_PRECISION_READS)
def test_a_half_precision_table_gets_its_gradient_however_it_is_read(way):
    def total(table, x, ends, kinds):
        def message(u, _, kind):
            return HALF_PRECISION_READS[way](table, u, kind)

        return geometric.send_recv(message, ends, ends, src=x, edge=kinds).astype(float).sum()

    edges = np.arange(30_000, dtype=np.int32)
    table, x = jnp.ones((3, 16), jnp.bfloat16), jnp.ones((500, 16), jnp.bfloat16)
    found = run(jax.grad(total), table, x, edges % 500, edges % 3)
    assert_close(found.astype(float), np.full((3, 16), 10_000), rtol=2**-7)


def test_a_graph_of_only_padding_in_a_batch_adds_nothing_to_a_gradient():
    def energy(strength, cell, ends, shifts):  # An atom and its images, in a cell of side 2.
        def repulsion(_, __, shift):
            return strength / jnp.linalg.norm(shift @ cell) / (ends >= 0).sum(dtype=np.float32)

        return geometric.send_recv(repulsion, ends, ends, edge=shifts, out_size=1).sum()

    cells, ends = f32([np.zeros((3, 3)), 2 * np.eye(3)]), np.array([[-1, -1], [0, 0]])
    shifts, axes = f32([np.zeros((2, 3)), [[1, 0, 0], [-1, 0, 0]]]), (None, 0, 0, 0)
    want = np.zeros((2, 3, 3))
    want[1, 0, 0] = -0.25
    total = jax.grad(lambda *args: jax.vmap(energy, axes)(*args).sum(), (0, 1))
    by_strength, by_cell = jax.jit(total)(1.0, cells, ends, shifts)
    assert_close(by_strength, 0.5)
    assert_close(by_cell, want)
    shifts[1] = nan  # Nor does the other graph's NaN reach it.
    each = jax.jit(jax.vmap(jax.grad(energy), axes))(1.0, cells, ends, shifts)
    assert_close(each, [0, nan])


def test_a_message_of_few_edges_copies_no_table():
    def layer(x, table, ends):
        def message(u, _, row):
            return u.astype(np.float32) * table[row]

        return geometric.send_recv(message, ends, ends, src=x, edge=ends, out_size=8)

    table = spec(200_000, 128, dtype=jnp.bfloat16)  # 51 MB.
    assert megabytes(layer, table, spec(200_000, 128), spec(256, dtype=np.int32)) < 5


@pytest.mark.parametrize("is_staged", [False, True])
@pytest.mark.parametrize("is_placed", [False, True])
def test_weights_in_a_message_under_a_vmap_that_is_split_over_devices(is_placed, is_staged):
    def layer(table, x, ends):
        def message(u, _, kind):
            return u * embedding(kind, table)

        return geometric.send_recv(message, ends, ends, src=x, edge=ends)

    def loss(table, x, ends):
        return jax.vmap(layer, (None, 0, 0))(table, x, ends).sum() + (table**2).sum()

    table, x, ends = normal(2, 3), normal(4, 2, 3, seed=1), np.tile([0, 1, 1], (4, 1))
    given = jnp.asarray(table)
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        given = split(mesh, table, None) if is_placed else given
        step = jax.jit(jax.grad(jax.jit(loss) if is_staged else loss))
        gradient = step(given, split(mesh, x), split(mesh, ends))
    assert_close(gradient, np.float64(x).sum(0) * [[1], [2]] + 2 * table)
