"""Indices out of range: concrete ones raise; traced ones give NaN, raise or are dropped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg
from jaxops.nn import functional as F
from tests.helpers import assert_close, exported, in_ci, mesh_of, normal, on, split

pytestmark = pytest.mark.sampled

X = np.array([10.0, 20, 30], np.float32)
nan = np.nan
RUNTIME_ERRORS = (jax.errors.JaxRuntimeError, ValueError)

# op: (the index argument's name, a call with one index, the result if that index is dropped)
CALLS = {
    "take_along_axis": ("indices", lambda x, i: jaxops.take_along_axis(x, i, 0), [nan]),
    "gather": ("index", jaxops.gather, [nan]),
    "index_select": ("index", jaxops.index_select, [nan]),
    "gather_nd": (r"index\[..., 0\]", lambda x, i: jaxops.gather_nd(x, i[:, None]), [nan]),
    "put_along_axis": ("indices", lambda x, i: jaxops.put_along_axis(x, i, x[:1], 0), X),
    "scatter": ("index", lambda x, i: jaxops.scatter(x, i, x[:1], False), X),
    "scatter_nd_add": (r"index\[..., 0\]", lambda x, i: jaxops.scatter_nd_add(x, i, x[0]), X),
    "index_add": ("index", lambda x, i: jaxops.index_add(x, i, 0, x[:1]), X),
    "index_sample": ("index", lambda x, i: jaxops.index_sample(x[None], i[None]), [[nan]]),
    "index_put": (r"indices\[0\]", lambda x, i: jaxops.index_put(x, [i], x[:1]), X),
    "scatter_nd": (r"index\[..., 0\]", lambda x, i: jaxops.scatter_nd(i, x[0], [3]), [0] * 3),
    "bincount": ("x", lambda x, i: jaxops.bincount(i, x[:1], size=3), [0] * 3),
    "one_hot": ("x", lambda x, i: x * F.one_hot(i, 3)[0], [nan] * 3),
    "embedding": ("x", lambda x, i: F.embedding(i, x[:, None]), [[nan]]),
    "cross_entropy": ("label", lambda x, i: F.cross_entropy(x[None], i), nan),
    "nll_loss": ("label", lambda x, i: F.nll_loss(x[None], i, x), nan),
    "send_u_recv": ("src_index", lambda x, i: geometric.send_u_recv(x, i, [0]), [0] * 3),
    "send_ue_recv": ("dst_index", lambda x, i: geometric.send_ue_recv(x, x[:1], [0], i), [[0]] * 3),
    "send_uv": ("dst_index", lambda x, i: geometric.send_uv(x, x, [0], i), [[0]]),
    **{
        f"segment_{kind}": (
            "segment_ids",
            lambda x, i, kind=kind: getattr(geometric, f"segment_{kind}")(x[:1], i, num_segments=3),
            [0] if kind == "softmax" else [0] * 3,
        )
        for kind in ("sum", "mean", "max", "min", "softmax")
    },
    "degree": ("index", lambda x, i: jaxops.multiply(x, geometric.degree(i, 3)), [0] * 3),
    "lu_unpack": (
        "y",
        lambda x, i: linalg.lu_unpack(x[:, None], i)[0] * x[0],
        np.full((3, 3), nan),
    ),
    "lu_solve": ("pivots", lambda x, i: linalg.lu_solve(x[:1, None], x[:1, None], i), [[nan]]),
}

TRANSFORMS = {
    "jit": lambda f: f,
    "vmap": lambda f: lambda x, i: jax.vmap(f, (None, 0))(x, jnp.stack([i * 0 + 1, i])),
    "grad of scan": lambda f: jax.grad(lambda x, i: jax.lax.map(lambda j: f(x, j), i[None]).sum()),
    "grad": lambda f: jax.grad(lambda x, i: f(x, i).sum()),
}


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.parametrize("value", [7, -4, 2**32 + 1])
def test_concrete_index_is_refused(op, value):
    argument, call, _ = CALLS[op]
    for run in (call, lambda x, i: jax.jit(lambda x: call(x, i))(x)):
        with pytest.raises(IndexError, match=f"{op}: {argument} holds {value},"):
            run(X, np.array([value]))


@pytest.mark.parametrize("op", CALLS)
def test_a_bad_index_poisons_the_result_of_its_item(op):
    call = CALLS[op][1]
    good = 0 if op.startswith("send") else 1
    for bad in (np.int32(7), np.int32(-4), np.uint32(2**32 - 1)):
        found = np.asarray(
            jax.jit(jax.vmap(call, (None, 0)))(X, np.array([[good], [bad]], bad.dtype))
        )
        assert_close(found[0], call(X, np.int32([good])))
        if op == "degree":
            assert (found[1] > 2**31).all()
        elif (op, bad) != ("bincount", 7):  # bincount ignores values beyond its `size`.
            assert np.isnan(found[1]).all()


@pytest.mark.parametrize("op", ["gather", "take_along_axis", "gather_nd", "embedding"])
def test_a_bad_read_poisons_the_gradient_unless_it_is_masked(op):
    def total(x, index, mask):
        return jnp.where(mask, CALLS[op][1](x, index).ravel(), 0).sum()

    gradient, index = jax.jit(jax.grad(total)), np.int32([1, 3])
    assert np.isnan(gradient(X, index, np.array([True, True]))).all()
    assert_close(gradient(X, index, np.array([True, False])), [0, 1, 0])


@pytest.mark.exhaustive
def test_edges_numbered_from_one_poison_value_and_gradient_in_an_export_too():
    def total(x, src, dst):
        return geometric.send_u_recv(x, src, dst).sum()

    program = exported(jax.value_and_grad(total), ("n", "float32"), *[("e", "int32")] * 2)
    value, gradient = program(X, np.int32([1, 2, 3]), np.int32([2, 1, 1]))
    assert np.isnan([value, *gradient]).all()
    assert program(X, np.int32([0, 9, -1]), np.int32([2, -1, 9]))[0] == 10


def test_a_concrete_index_beyond_a_symbolic_size():
    program = exported(lambda x: jaxops.scatter(x, [7], [1.0]), ("n", "float32"))
    assert np.isnan(program(X)).all()
    assert program(np.zeros(8, np.float32))[7] == 1


def test_integers_read_their_highest_value_and_a_bad_label_has_no_gradient():
    assert jax.jit(jaxops.gather)(np.int8([5, 6]), np.int32([1, 2])).tolist() == [6, 127]
    with jaxops.check_indices(False):
        assert jax.jit(jaxops.gather)(np.int8([5, 6]), np.int32([1, 2])).tolist() == [6, 0]
    assert np.isnan(jax.jit(jax.grad(F.nll_loss))(X[None], np.int32([3]))).all()


def test_a_read_inside_a_message_poisons_only_its_own_element():
    def layer(ends, labels):
        return geometric.send_recv(
            lambda u, _, i: jaxops.gather(X, i), ends, ends, src=X, edge=labels
        )

    assert_close(jax.jit(layer)(np.int32([0, 1]), np.int32([2, 3])), [30, nan, 0])


def test_an_edge_list_that_overflows_poisons_what_is_computed_from_it():
    def energy(x):
        src, dst, _, count = jaxops.spatial.radius_graph(x, 1.5, 2)
        return geometric.send_uv(x, x, src, dst, "mul").sum(), count

    apart, close = (np.float32([[1], [2], [last]]) for last in (9, 3))
    assert_close(
        jax.jit(lambda xs: jax.lax.map(energy, xs))(np.stack([apart, close])), [[4, nan], [2, 4]]
    )
    assert np.isnan(jax.jit(jax.grad(energy, has_aux=True))(close)[0]).all()
    with jaxops.check_indices(), pytest.raises(RUNTIME_ERRORS, match="4 edges, but max_edges is 2"):
        jax.block_until_ready(jax.jit(energy)(close))


def test_a_sample_that_overflows_is_out_of_range():
    sample = jax.jit(lambda nodes: geometric.sample_neighbors([4, 5, 6], [0, 1, 3], nodes, size=2))
    assert [x.tolist() for x in sample(np.int32([0, 1]))] == [[2**31 - 1] * 2, [1, 2]]
    assert [x.tolist() for x in sample(np.int32([1, -1]))] == [[5, 6], [2, 0]]
    nodes = np.int32([0, 1])
    assert jax.jit(lambda x: geometric.reindex_graph(x, *sample(x)))(nodes)[0].min() == 2**31 - 1
    with jaxops.check_indices(), pytest.raises(RUNTIME_ERRORS, match="3 neighbours, but size is 2"):
        jax.block_until_ready(sample(np.int32([0, 1])))


@pytest.mark.parametrize("op", CALLS)
@pytest.mark.usefixtures("dropping")
def test_a_dropped_index_touches_nothing(op):
    _, call, want = CALLS[op]
    assert "callback" not in jax.jit(call).lower(X, np.int32([1])).as_text()
    for index in (np.int32([7]), np.int32([-4]), np.int32([-(2**31)]), np.uint32([2**32 - 1])):
        assert_close(jax.jit(call)(X, index), want)
    with jax.enable_x64(True):
        assert_close(jax.jit(call)(X, np.int64([2**32 + 1])), want)


@pytest.mark.parametrize(
    ("op", "transform"),
    [
        (pytest.param if i % len(TRANSFORMS) == j else in_ci)(op, transform)
        for i, op in enumerate(CALLS)
        for j, transform in enumerate(TRANSFORMS)
    ],
)
def test_traced_index_is_caught_on_request(op, transform):
    argument, call, _ = CALLS[op]
    compiled = jax.jit(TRANSFORMS[transform](call))
    with jaxops.check_indices():
        jax.block_until_ready(compiled(X, np.int32([1])))
        with pytest.raises(RUNTIME_ERRORS, match=f"{op}: {argument} holds -7,"):
            jax.block_until_ready(compiled(X, np.int32([-7])))


def test_checking_follows_the_context_not_the_first_trace():
    compiled, bad = jax.jit(lambda i: jaxops.gather(X, i)), np.int32([3])
    assert_close(compiled(bad), [nan])
    with jaxops.check_indices(), pytest.raises(RUNTIME_ERRORS, match="holds 3"):
        compiled(bad).block_until_ready()
    assert_close(compiled(bad), [nan])


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint32])
def test_narrow_index_into_a_long_axis(dtype):
    x, index = np.arange(300.0), np.array([127, -1]).astype(dtype)
    last = {np.uint8: 255, np.uint32: nan}.get(dtype, 299)
    assert_close(jax.jit(jaxops.gather)(x, index), [127, last])
    assert geometric.degree(index[:1], 300)[127] == 1


def test_forward_mode_of_a_bad_read():
    tangent = jax.jit(lambda i: jax.jvp(lambda x: jaxops.gather(x, i), (X,), (X,))[1])
    assert_close(tangent(np.int32([1, 3])), [20, nan])


@pytest.mark.parametrize("weight", [None, np.ones(3, np.float32)])
def test_a_bad_label_can_be_masked(weight):
    def total(scores, labels):
        losses = F.cross_entropy(scores, labels, weight, reduction="none")
        return jnp.where(labels < 3, losses, 0).sum()

    found = jax.jit(jax.grad(total))(np.zeros((2, 3), np.float32), np.int32([0, 3]))
    assert_close(found, [[-2 / 3, 1 / 3, 1 / 3], [0, 0, 0]])


@pytest.mark.parametrize("rows", [3, 100_000])
@pytest.mark.parametrize("options", [{}, {"max_norm": 9.0}, {"scale_grad_by_freq": True}])
def test_a_bad_id_poisons_the_gradient_unless_it_is_masked(rows, options):
    def total(table, ids, mask):
        return jnp.where(mask, F.embedding(ids, table, **options)[:, 0], 0).sum()

    gradient, ids = jax.jit(jax.grad(total)), np.int32([1, 1, rows])
    table, want = np.ones((rows, 1), np.float32), np.zeros((rows, 1))
    want[1] = 1 if "scale_grad_by_freq" in options else 2
    assert_close(gradient(table, ids, ids < rows), want)
    assert np.isnan(gradient(table, ids, ids > 0)[rows // 2])


@pytest.mark.parametrize("rows", [3, 100_000])
def test_a_bad_read_poisons_second_derivatives(rows):
    def force(x, index):
        return jax.grad(lambda x: (jaxops.gather(x, index) ** 2).sum())(x)

    x, index = np.ones(rows, np.float32), np.int32([1, rows])
    assert np.isnan(jax.jit(jax.grad(lambda x, i: force(x, i)[1]))(x, index)).any()
    assert np.isnan(jax.jit(lambda i: jax.jvp(lambda x: force(x, i), (x,), (x,))[1])(index)).any()


def _sent(w, x, ids):
    return geometric.send_recv(lambda u, v, _: jnp.sin(w * u), ids, ids, src=x)


@pytest.mark.parametrize(
    "write", [_sent, lambda w, x, ids: geometric.segment_sum(jnp.sin(w * x), ids, num_segments=3)]
)
def test_training_on_forces_is_poisoned_though_no_index_is_valid(write):
    def loss(weights, ids):
        force = jax.grad(lambda x: (weights[1] * write(weights[0], x, ids)).sum())(X)
        return (force**2).sum()

    ids, weights = np.int32([[0, 1, 2], [3, 3, 3]]), (np.float32(0.5), np.float32(2))
    by_item = np.array(jax.jit(jax.vmap(jax.grad(loss), (None, 0)))(weights, ids))
    assert_close(by_item[1], [2 * (np.cos(X / 2) ** 2).sum() / 2, np.nan])
    assert np.isnan(by_item).tolist() == [[False, True]] * 2
    total = jax.grad(lambda weights, ids: jax.vmap(loss, (None, 0))(weights, ids).sum())
    assert np.isnan(jax.jit(total)(weights, ids)).all()


@pytest.mark.parametrize("size", [3, 2**15])
def test_a_bad_write_poisons_a_gradient_that_no_cotangent_reaches(size):
    def total(x, ids):
        return F.relu(geometric.segment_sum(x, ids, num_segments=size)).sum()

    value, gradient = jax.jit(jax.value_and_grad(total))(-X, np.int32([0, 1, size]))
    assert np.isnan([value, *gradient]).all()


def test_a_check_needs_no_callback_and_is_not_hoisted_out_of_a_loop():
    @jax.jit
    def looped(index, iterations):
        return jax.lax.fori_loop(0, iterations, lambda _, x: x + jaxops.gather(X, index), X[:1])

    with jaxops.check_indices():
        assert "callback" not in looped.lower(np.int32([7]), 0).as_text()
        assert_close(looped(np.int32([7]), 0), X[:1])
        with pytest.raises(RUNTIME_ERRORS, match="index holds 7"):
            looped(np.int32([7]), 1).block_until_ready()


def test_a_mapped_cond_checks_both_of_its_branches():
    """As documented: under vmap, JAX runs both branches for every item and then selects."""

    def guarded(i):
        return jax.lax.cond(i < 3, lambda: jaxops.gather(X, i), lambda: np.float32(0))

    mapped, index = jax.jit(jax.vmap(guarded)), np.int32([1, 7])
    assert_close(mapped(index), [20, 0])
    with jaxops.check_indices(), pytest.raises(RUNTIME_ERRORS, match="index holds 7"):
        mapped(index).block_until_ready()


@pytest.mark.parametrize("kind", ["shard_map", "Auto", "Explicit"])
@pytest.mark.parametrize("op", ["gather", "segment_sum"])
def test_one_device_with_a_bad_index_stops_all(op, kind):
    mesh = mesh_of(getattr(jax.sharding.AxisType, kind, jax.sharding.AxisType.Explicit))

    def total(x, index):
        if op == "gather":
            return jaxops.gather(X, index).sum()
        return geometric.segment_sum(x, index, num_segments=3).sum()

    def summed_over_devices(x, index):
        return jax.lax.psum(total(x, index), "d") + 0 * jax.lax.psum(x.sum(), "d")

    by_device = jax.shard_map(
        summed_over_devices, mesh=mesh, in_specs=jax.P("d"), out_specs=jax.P()
    )
    program = jax.jit(by_device if kind == "shard_map" else total)
    x, good, bad = (split(mesh, a) for a in (X[[0] * 4], np.int32([0] * 4), np.int32([0, 0, 7, 0])))
    with jaxops.check_indices():
        with pytest.raises(RUNTIME_ERRORS, match="holds 7"):
            program(x, bad).block_until_ready()
        assert program(x, good) == 40


def added_rows(x, values, index):
    return jaxops.index_add(x, index, 0, values)


@pytest.mark.parametrize("last", [1, -4, 4])
def test_large_gradients_are_poisoned_only_by_a_fault(last):
    x, values, index = normal(4, 2**15), normal(3, 2**15, seed=1), np.array([0, 1, last])

    def loss(x, values, index):
        return added_rows(x, values, index)[1].sum()

    def penalty(x, values, index):
        return jax.grad(lambda v: (added_rows(x, v, index) ** 2).sum() / 2)(values)[0].sum()

    dx, d_values = jax.jit(jax.grad(loss, (0, 1)))(x, values, index)
    scale = np.full((1, 2**15), np.nan if last == 4 else 1)
    assert_close(dx, np.array([[0], [1], [0], [0]]) * scale)
    assert_close(d_values, (index == 1)[:, None] * scale)
    d_values = jax.jit(jax.grad(penalty, 1))(x, values, index)
    assert_close(d_values, (index % 4 == 0)[:, None] * scale)


def test_large_gradients_are_poisoned_only_in_the_faulty_item():
    x, index = normal(2, 4, 2**14), np.array([[0, 1, 2, 3], [0, 1, 2, 4]])
    want = np.broadcast_to([[[2]], [[np.nan]]], x.shape)
    outside = jax.grad(lambda x, index: jax.vmap(added_rows)(x, x, index).sum())
    inside = jax.vmap(jax.grad(lambda x, index: added_rows(x, x, index).sum()))
    for gradient in (outside, inside):
        assert_close(jax.jit(gradient)(x, index), want)
    # Without the fault, this gradient would be the same for all items.
    by_table = jax.grad(lambda table, values, index: added_rows(table, values, index).sum())
    assert_close(jax.jit(jax.vmap(by_table))(x, x, index), want / 2)
    assert_close(
        jax.jit(lambda x, i: jax.jvp(lambda x: added_rows(x, x, i), [x], [x])[1])(x[0], index[0]),
        2 * x[0],
    )


@on("native", "plain")
@pytest.mark.parametrize("axis", [0, 1])
def test_a_bad_read_poisons_the_gradient_of_its_own_list(axis):
    x, index, g = normal(7, 7), np.tile(np.arange(7), (7, 1)), np.ones((7, 7), np.float32)
    index[2, 3], index[4, 5], g[4, 5] = 7, -8, 0
    want = np.ones((7, 7))
    want[2], want[4, 5] = np.nan, 0

    def gradient(x, index, g):
        return jax.vjp(lambda x: jaxops.take_along_axis(x, index, axis), x)[1](g)[0]

    x, index, g, want = (a if axis else a.T for a in (x, index, g, want))
    assert_close(jax.jit(gradient)(x, index, g), want)
