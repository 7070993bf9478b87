"""Under vmap and its gradient, an unmapped operand is not copied for each batch item."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from jaxops import geometric, linalg, spatial
from jaxops.nn import functional as F
from jaxops.testing import check_op
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    megabytes,
    mesh_of,
    normal,
    spec,
    split,
)

pytestmark = pytest.mark.sampled


def mapped_gradient(function):
    """The value and gradient of a mapped loss, with respect to the shared first operand."""

    def total(shared, *items):
        return (jax.vmap(lambda *item: function(shared, *item))(*items) ** 2).sum()

    return jax.value_and_grad(total)


def ids(*shape):
    return spec(*shape, dtype=np.int32)


TABLE = spec(50_257, 768)
# The function, its shared operand, the mapped operands, and the memory limit in megabytes.
LARGE = {
    "embedding": (lambda w, i: F.embedding(i, w), TABLE, [ids(64, 128)], 80),
    "gather": (jaxops.gather, TABLE, [ids(64, 128)], 80),
    "index_select": (jaxops.index_select, TABLE, [ids(64, 128)], 80),
    "gather_nd": (jaxops.gather_nd, TABLE, [ids(64, 128, 1)], 80),
    "take_along_axis": (lambda w, i: jaxops.take_along_axis(w, i, 0), TABLE, [ids(64, 128, 1)], 80),
    "cdist": (lambda y, x: jaxops.cdist(x, y), spec(20_000, 256), [spec(64, 4, 256)], 160),
    "knn": (lambda y, x: spatial.knn(x, y, 4)[0], spec(20_000, 256), [spec(64, 4, 256)], 100),
    "cosine": (F.cosine_similarity, spec(20_000, 256), [spec(64, 1, 256)], 160),
    "send_u_recv": (
        lambda x, i, j: geometric.send_u_recv(x, i, j, out_size=16),
        spec(20_000, 256),
        [ids(64, 100), ids(64, 100)],
        100,
    ),
    "long cosine": (F.cosine_similarity, spec(512, 5000), [spec(512, 1, 5000)], 160),
    "edge weights": (
        lambda x, w: geometric.send_ue_recv(
            x, w, np.arange(256), np.arange(256) % 32, "mul", out_size=32
        ),
        spec(50_000, 64),
        [spec(64, 256, 1)],
        40,
    ),
    "message": (
        lambda w, i, j: geometric.send_recv(
            lambda _, __, e: F.embedding(e, w), j, j, edge=i, out_size=32
        ),
        spec(50_000, 64),
        [ids(64, 256), ids(64, 256)],
        60,
    ),
    "attention with a mask each": (
        lambda kv, q, mask: F.scaled_dot_product_attention(q, kv, kv, mask),
        spec(4096, 8, 64),
        [spec(64, 1, 8, 64), spec(64, 1, 4096, dtype=bool)],
        160,  # One item at a time for each of four devices.
    ),
    "knn with ids each": (
        lambda y, x, i, j: spatial.knn(x, y, 4, query_batch=i, point_batch=j)[0],
        spec(10_000, 128),
        [spec(64, 1, 128), ids(64, 1), ids(64, 10_000)],
        60,
    ),
    "grid_sample": (F.grid_sample, spec(1, 16, 256, 256), [spec(256, 1, 16, 16, 2)], 50),
    "lu_solve": (
        lambda packed, b: linalg.lu_solve(b, packed, np.arange(1, 513)),
        spec(512, 512),
        [spec(256, 512, 1)],
        20,
    ),
}


@pytest.mark.usefixtures("either_choice")
@pytest.mark.parametrize("op", LARGE)
def test_memory_at_a_real_size(op):
    function, shared, items, limit = LARGE[op]
    assert megabytes(mapped_gradient(function), shared, *items) < limit


_RNG = np.random.default_rng(0)
SHARED, ITEMS = normal(600, 40), 27  # Enough items for several chunks and a remainder.
ROWS, LABELS = _RNG.integers(0, 5, (ITEMS, 600)), _RNG.integers(0, 40, (ITEMS, 600))
VECTORS = normal(ITEMS, 1, 40, seed=1)


def _norms(x):
    return jnp.linalg.norm(x, axis=-1)


def _segment_sum(x, i):
    return jnp.zeros((5, 40)).at[i].add(x)


# The jaxops function, the same in plain JAX, and the mapped operand.
CHUNKED = {
    "mse_loss": (F.mse_loss, lambda x, y: ((x - y) ** 2).mean(), VECTORS),
    "distance": (
        lambda x, y: F.pairwise_distance(x, y, epsilon=0),
        lambda x, y: _norms(x - y),
        VECTORS,
    ),
    "cosine": (F.cosine_similarity, lambda x, y: x @ y[0] / _norms(x) / _norms(y), VECTORS),
    "masked mean": (
        lambda x, m: jaxops.mean(x, where=m),
        lambda x, m: x.mean(where=m),
        VECTORS > 0,
    ),
    "cross_entropy": (
        F.cross_entropy,
        lambda x, i: -jax.nn.log_softmax(x)[np.arange(600), i].mean(),
        LABELS,
    ),
    "soft labels": (
        jax.vmap(lambda x, q: F.cross_entropy(x, q[0], soft_label=True), (0, None)),
        lambda x, q: -jax.nn.log_softmax(x) @ q[0],
        np.abs(VECTORS),
    ),
    "segment_sum": (lambda x, i: geometric.segment_sum(x, i, num_segments=5), _segment_sum, ROWS),
    "index_add": (lambda x, i: jaxops.index_add(jnp.zeros((5, 40)), i, 0, x), _segment_sum, ROWS),
    "knn": (
        lambda x, y: spatial.knn(x, y, 1).distances[:, 0],
        lambda x, y: _norms(x - y),
        VECTORS,
    ),
}


@pytest.mark.parametrize("op", CHUNKED)
def test_items_in_chunks_give_what_plain_jax_gives(op):
    ours, plain, items = CHUNKED[op]
    program = jax.jit(mapped_gradient(ours))
    assert op == "cosine" or "stablehlo.while" in program.lower(SHARED, items).as_text()
    wanted = jax.jit(mapped_gradient(plain))(SHARED, items)
    for got, want in zip(program(SHARED, items), wanted, strict=True):
        assert_close(got, want, rtol=1e-4, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize("op", ["mse_loss", "distance", "soft labels", "knn"])
def test_gradients_by_item_beside_a_frozen_operand(op):
    ours, plain, items = CHUNKED[op]

    def by_item(function):
        return jax.jit(jax.vmap(jax.grad(lambda y: jnp.sin(function(SHARED, y)).sum())))(items)

    want = by_item(plain)
    assert_close(by_item(ours), want, rtol=1e-4, atol=1e-5 * abs(want).max())


@pytest.mark.parametrize(
    "function",
    [
        lambda y: F.smooth_l1_loss(SHARED.astype(y.dtype), y),
        lambda y: spatial.knn(SHARED.astype(y.dtype), y, 1),
        lambda y: spatial.knn(y, SHARED.astype(y.dtype), 3),
    ],
    ids=["loss", "frozen queries", "frozen points"],
)
def test_every_mode_of_derivative_beside_a_frozen_operand(function):
    check_op(function, VECTORS[0], skip=["empty", "large", "range"], thorough=True)

    def gradient(y):
        return jax.grad(lambda y: jax.tree.leaves(function(y))[0].sum())(y)

    with jax.set_mesh(mesh := mesh_of(jax.sharding.AxisType.Explicit)):
        on_devices = jax.shard_map(lambda y: gradient(y[0])[None], out_specs=jax.P("d"))
        got = jax.jit(on_devices)(split(mesh, VECTORS[:4]))
    assert_close(got, np.stack([gradient(y) for y in VECTORS[:4]]), atol=1e-4)


def _training_on_forces(distances):
    def loss(centres, items):
        forces = jax.vmap(jax.grad(lambda x: jnp.exp(-distances(x, centres) / 16).sum()))(items)
        return (forces**2).sum()

    return jax.grad(loss, (0, 1))


def _all_norms(x, y):
    return _norms(x[:, None] - y[None])


@pytest.mark.parametrize(
    ("ours", "plain"),
    [
        (jaxops.cdist, _all_norms),
        (lambda x, y: jaxops.cdist(y, x), _all_norms),
        (
            lambda x, y: spatial.knn(x, y, 3).distances,
            lambda x, y: jnp.sort(_all_norms(x, y))[:, :3],
        ),
    ],
    ids=["cdist", "cdist with shared rows", "knn"],
)
def test_training_on_forces_holds_one_gradient_of_shared_points(ours, plain):
    # A gradient for each item would take 537 MB.
    assert megabytes(_training_on_forces(ours), spec(4096, 128), spec(256, 1, 128)) < 60
    items = normal(ITEMS, 2, 40, seed=2)
    found, wanted = (jax.jit(_training_on_forces(f))(SHARED, items) for f in (ours, plain))
    for got, want in zip(found, wanted, strict=True):
        assert_close(got, want, atol=1e-4 * abs(want).max())


def test_queries_of_a_frozen_table_do_not_copy_it():
    by_queries = jax.vmap(jax.grad(lambda q, p: spatial.knn(q, p, 4).distances.sum()), (0, None))
    assert megabytes(by_queries, spec(128, 2, 256), spec(50_000, 256)) < 2 * 51.2  # The table.


def soft_cross_entropy(logits, label):
    return F.cross_entropy(logits, label, soft_label=True)


@pytest.mark.parametrize(
    "op",
    [
        F.pairwise_distance,
        jaxops.dot,
        lambda a, b: F.cosine_similarity(a, b, 0),
        soft_cross_entropy,
    ],
)
def test_all_pairs_by_two_vmaps(op):
    to_all = jax.vmap(op, (0, None))
    assert megabytes(mapped_gradient(to_all), spec(1024, 256), spec(1024, 256)) < 40


# The function, one of the many large operands, and one of the few small ones.
MATCHED = {
    "cross_entropy": (F.cross_entropy, spec(2, 512), ids(2)),
    "sigmoid_focal_loss": (F.sigmoid_focal_loss, spec(256, 4), spec(1, 4)),
    "var": (lambda x, ids: jaxops.var(x, where=ids > 0), spec(256, 4), ids(4)),
    "allclose": (lambda x, y: jnp.where(jaxops.allclose(x, y), 0, x.mean()), spec(256, 4), spec(4)),
}


@pytest.mark.parametrize("op", MATCHED)
def test_an_outer_vmap_does_not_multiply_the_chunks_of_an_inner_one(op):
    function, *operands = MATCHED[op]
    pairs = zip((900, 50), operands, strict=True)
    many, few = (spec(count, *x.shape, dtype=x.dtype) for count, x in pairs)
    costs = jax.vmap(jax.vmap(function, (None, 0)), (0, None))
    gradient = jax.value_and_grad(lambda many, few: (costs(many, few) ** 2).sum())
    assert megabytes(costs, many, few) < 20  # All pairs take 184.
    assert megabytes(gradient, many, few) < 40
    of_one = jax.grad(lambda x, few: (jax.vmap(function, (None, 0))(x, few) ** 2).sum())
    assert megabytes(jax.vmap(of_one, (0, None)), many, few) < 40


@pytest.mark.parametrize(
    "equation",
    ["d,d,nd->n", "d,nd,d->n", "de,d,nd->n", "kd,d,nd->kn", "nd,d,nd->n", "d,dn,d,nd->n"],
)
def test_einsum_scales_no_shared_table(equation):
    inputs, output = equation.split("->")
    terms = inputs.split(",")
    mapped = jax.vmap(
        lambda *xs: jaxops.einsum(equation, *xs), tuple(0 if t == "d" else None for t in terms)
    )
    shapes = {"d": (64, 128), "nd": (4096, 128), "dn": (128, 4096), "de": (128, 1), "kd": (2, 128)}
    arrays = [normal(*shapes[term], seed=i) for i, term in enumerate(terms)]
    assert megabytes(jax.grad(lambda xs: (mapped(*xs) ** 2).sum()), arrays) < 20  # Copies take 134.
    whole = ",".join("bd" if term == "d" else term for term in terms) + f"->b{output}"
    assert_close(jax.jit(mapped)(*arrays), np.einsum(whole, *map(np.float64, arrays)), atol=1e-4)


def _with_bias(bias, x):
    return F.scaled_dot_product_attention(x, x, x, bias)


def _segment_max(x, segment_ids):
    return geometric.segment_max(x, segment_ids, num_segments=16)


@pytest.mark.parametrize(
    ("function", "shared", "items", "limit"),
    [
        (lambda y, x: jaxops.cdist(x, y, 1), spec(2048, 256), spec(256, 1, 256), 60),
        (_segment_max, spec(20_000, 128), ids(64, 20_000), 200),
        (_with_bias, spec(3, 512, 512), spec(128, 1, 512, 3, 2), 250),
    ],
    ids=["cdist", "segment_max", "attention"],
)
def test_a_second_derivative_makes_no_copy_for_each_item(function, shared, items, limit):
    def loss(shared, items):
        return jnp.sin(jax.vmap(function, (None, 0))(shared, items)).sum()

    def after_a_step(shared, items):
        return loss(shared - jax.grad(loss)(shared, items), items)

    assert megabytes(jax.grad(after_a_step), shared, items) < limit  # Copies take over 400.


def test_a_learned_bias_of_mapped_attention():
    gradient = mapped_gradient(_with_bias)
    assert megabytes(gradient, spec(3, 512, 512), spec(128, 1, 512, 3, 32)) < 400  # Scores: 403.

    def plain(bias, x):
        scores = jnp.einsum("bqhd,bkhd->bhqk", x, x) / 2 + bias[None]
        return jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), x)

    bias, x = normal(3, 64, 64), normal(40, 2, 64, 3, 4, seed=1)
    with jax.enable_x64():
        want = mapped_gradient(plain)(np.float64(bias), np.float64(x))[1]
    assert_close(jax.jit(gradient)(bias, x)[1], np.asarray(want), rtol=1e-4, atol=1e-4)


def test_the_gradient_of_a_matrix_that_mapped_solves_share_is_one_product():
    a, b = normal(128, 128) + 30 * np.eye(128, dtype=np.float32), normal(512, 128, seed=1)
    gradient = jax.jit(mapped_gradient(linalg.solve))
    assert "x128x128xf32>" not in gradient.lower(a, b).as_text().replace("<1x128x128", "")
    x = np.linalg.solve(np.float64(a), b.T)
    assert_close(gradient(a, b)[1], -np.linalg.solve(np.float64(a).T, 2 * x) @ x.T, atol=1e-6)


@pytest.mark.parametrize(("message", "reduce"), [("mul", "sum"), ("add", "max")])
def test_weights_for_each_item_on_more_edges_than_shared_nodes(message, reduce):
    def total(x, weights, src, dst):
        def of_item(w):
            return geometric.send_ue_recv(x, w, src, dst, message, reduce, out_size=64)

        return jnp.square(jax.vmap(of_item)(weights)).sum()

    arrays = spec(50_000, 64), spec(64, 100_000), ids(100_000), ids(100_000)
    assert megabytes(jax.grad(total, (0, 1)), *arrays) < 200  # A gradient for each item is 819.


def test_rows_of_bilinear_cost_what_a_batch_does():
    def total(weight, x):
        return (jax.vmap(lambda row: F.bilinear(row, row, weight))(x) ** 2).sum()

    assert megabytes(jax.grad(total, (0, 1)), spec(128, 128, 128), spec(8192, 1, 128)) < 80
    weight, x = normal(40, 30, 30), normal(333, 1, 30, seed=1)
    rows = np.float64(x[:, 0])
    forms = np.einsum("ni,kij,nj->nk", rows, weight, rows)
    want = 2 * np.einsum("nk,ni,nj->kij", forms, rows, rows)
    assert_close(jax.jit(jax.grad(total))(weight, x), want, atol=1e-5 * abs(want).max())


def test_attention_with_a_key_for_each_item_holds_few_scores():
    def total(x, seed):
        key = jax.random.key(seed)
        return (F.scaled_dot_product_attention(x, x, x, dropout_p=0.1, dropout_key=key) ** 2).sum()

    # All scores take 537 MB, and the gradient has several such arrays.
    assert megabytes(jax.vmap(jax.grad(total)), spec(128, 1024, 1, 32), ids(128)) < 300


def test_the_gradient_of_chunks_within_chunks():
    x, y = normal(37, 2000), normal(70, 1, seed=1)
    costs = jax.vmap(jax.vmap(F.mse_loss, (None, 0)), (0, None))
    found = jax.jit(jax.grad(lambda x, y: costs(x, y).sum(), (0, 1)))(x, y)
    x, y = np.float64(x), np.float64(y)
    assert_close(found[0], (70 * x - y.sum()) / 1000, atol=1e-6)
    assert_close(found[1], 2 * 37 * (y - x.mean()), atol=1e-4)


@pytest.mark.parametrize("axes", [((None, 0), (0, None)), ((0, None), (None, 0))])
def test_all_pairs_of_queries_and_sets(axes):
    rng = np.random.default_rng(0)
    x, sets = rng.integers(0, 99, (5, 2, 2)), rng.integers(0, 99, (3, 40))
    pairs = jax.vmap(jax.vmap(jaxops.isin, axes[0]), axes[1])
    want = np.stack([np.isin(x, members) for members in sets], axes[0].index(0))
    assert_close(jax.jit(pairs)(x, sets), want)
    assert megabytes(pairs, ids(512, 2), ids(32, 4096)) < 10


@pytest.mark.exhaustive
def test_a_half_precision_gradient_is_summed_in_float32():
    gradient = mapped_gradient(lambda x, y: F.l1_loss(x, y, "sum") ** 0.5)
    found = jax.jit(gradient)(jnp.ones(2**16, jnp.bfloat16), jnp.zeros(2048, jnp.bfloat16))[1]
    assert_close(found, np.full(2**16, 2048))


@pytest.mark.usefixtures("either_choice")
def test_a_loop_holds_no_second_gradient_of_a_table():
    def total(table, ids):
        return jax.lax.map(lambda ids: jnp.sin(F.embedding(ids, table)).sum(), ids).sum()

    assert megabytes(jax.grad(total), spec(50_257, 256), ids(128, 32)) < 10


def test_items_in_chunks_stay_on_their_devices():
    items = normal(64, 1, 40)
    function = jax.vmap(F.mse_loss, (None, 0))
    sharded = split(mesh_of(jax.sharding.AxisType.Auto), items)
    assert_gathers_nothing(function, SHARED, sharded)
    assert_close(jax.jit(function)(SHARED, sharded), ((SHARED - items) ** 2).mean((1, 2)))


@pytest.mark.parametrize("axes", [(None, 0, 0), (0, None, 0), (None, 0, None), (None, None, 0)])
def test_the_gradient_of_a_mapped_write_by_shared_and_mapped_operands(axes):
    def total(write, *args):
        return (jax.vmap(write, axes)(*args) ** 2).sum()

    whole = normal(4, 5, 3), normal(4, 2, 3, seed=1), ROWS[:4, :2]
    args = [x[0] if axis is None else x for x, axis in zip(whole, axes, strict=True)]
    gradients = jax.jit(jax.grad(total, (1, 2)), static_argnums=0)
    found = gradients(lambda x, v, i: jaxops.index_add(x, i, 0, v), *args)
    for got, want in zip(found, gradients(lambda x, v, i: x.at[i].add(v), *args), strict=True):
        assert_close(got, want, atol=1e-5)


def _rollout_step(weights, x):
    src, dst = np.nonzero(1 - np.eye(len(x)))
    return geometric.send_recv(lambda u, *_: jnp.tanh(u @ weights), src, dst, src=x)


# The function, its shared operand, each step's own, and the limit in megabytes.
SCANNED = {
    "send_recv": (_rollout_step, spec(512, 512), spec(200, 3, 512), 40),
    "chamfer_distance": (spatial.chamfer_distance, spec(4096, 768), spec(128, 8, 768), 120),
    "smoothing": (
        lambda logits, label: F.cross_entropy(logits, label, label_smoothing=0.1),
        spec(512, 8192),
        ids(128, 512),
        120,
    ),
    "sigmoid_focal_loss": (F.sigmoid_focal_loss, spec(4096, 80), spec(128, 1, 80), 40),
    "pairwise_distance": (F.pairwise_distance, spec(4096, 64), spec(128, 1, 64), 20),
    "masked var": (
        lambda x, i: jaxops.var(x, 0, where=i > 0),
        spec(4096, 64),
        ids(128, 4096, 1),
        20,
    ),
    "masked max": (
        lambda x, i: jaxops.max(x, 0, where=i > 0),
        spec(4096, 64),
        ids(128, 4096, 1),
        20,
    ),
    "trapezoid": (jaxops.trapezoid, spec(256, 1024), spec(128, 1, 1024), 20),
    "segment_std": (
        lambda x, i: geometric.segment_std(x, i, num_segments=8),
        spec(4096, 64),
        ids(128, 4096),
        30,
    ),
    "segment_logsumexp": (
        lambda x, i: geometric.segment_logsumexp(x, i, num_segments=8),
        spec(4096, 64),
        ids(128, 4096),
        30,
    ),
    "ctc_loss": (
        lambda x, i: F.ctc_loss(x, i, [200] * 4, [20] * 4),
        spec(200, 4, 1000, dtype=jnp.bfloat16),
        ids(64, 4, 20),
        40,
    ),
    "put_along_axis": (
        lambda x, y: jaxops.put_along_axis(x, y[:, :1].astype(int), y, 0, "mul").sum(0),
        spec(4096, 64),
        spec(128, 8, 64),
        40,
    ),
}


@pytest.mark.parametrize("op", SCANNED)
def test_a_scan_saves_no_copy_for_each_step(op):
    function, shared, items, limit = SCANNED[op]

    def total(shared, items):
        return (jax.lax.map(lambda item: function(shared, item), items) ** 2).sum()

    assert megabytes(jax.value_and_grad(total), shared, items) < limit


@pytest.mark.parametrize("count", [0, 40])  # No items, and whole chunks with none left over.
def test_the_gradient_of_a_vmap_of_chunks(count):
    logits, labels = normal(3, 32, 100), np.random.default_rng(0).integers(0, 100, (count, 32))

    def total(logits):
        by_labels = jax.vmap(F.cross_entropy, (None, 0))
        return jax.vmap(by_labels, (0, None))(logits, labels).sum()

    shares = np.exp(np.float64(logits))
    want = (count * shares / shares.sum(2, keepdims=True) - np.eye(100)[labels].sum(0)) / 32
    assert_close(jax.jit(jax.grad(total))(logits), want, atol=1e-5)


def test_checkify_sees_an_index_in_a_recomputed_message():
    table, x, ends = normal(64, 16), normal(4, 16, seed=1), np.arange(4)

    def total(table, rows):
        return geometric.send_recv(lambda u, _, r: u * table[r], ends, ends, src=x, edge=rows).sum()

    checked = jax.jit(checkify.checkify(jax.value_and_grad(total), checkify.all_checks))
    failure, (_, gradient) = checked(table, ends)
    assert failure.get() is None
    assert_close(gradient, np.concatenate([x, np.zeros((60, 16))]))
    assert "out-of-bounds" in checked(table, ends + 61)[0].get()


def half(*shape):
    return spec(*shape, dtype=jnp.bfloat16)


# The function, the state of the loop, and the operand that its steps share.
LOOPED = {
    "grid_sample": (lambda p, x: F.grid_sample(x, p), spec(1, 1, 8, 2), spec(1, 8, 64, 64)),
    "gru": (
        lambda h, w: F.gru(h, {"weight_ih_l0": w, "weight_hh_l0": w})[0],
        half(1, 2, 128),
        half(384, 128),
    ),
    "knn": (lambda x, y: spatial.knn(x, y, 2)[0], spec(2, 64), spec(4096, 64)),
    "cdist": (jaxops.cdist, spec(2, 64), spec(4096, 64)),
    "cosine_similarity": (F.cosine_similarity, spec(1, 64), spec(4096, 64)),
    "matmul": (lambda x, w: jaxops.matmul(x, w, transpose_y=True), spec(2, 256), spec(256, 256)),
    "attention": (
        lambda q, k: F.scaled_dot_product_attention(q, k, k, np.arange(2048) > 0),
        half(8, 1, 1, 256),
        half(8, 2048, 1, 256),
    ),
    "cholesky_solve": (jaxops.linalg.cholesky_solve, spec(512, 1), spec(512, 512)),
    "send_ue_recv": (
        lambda y, x: geometric.send_ue_recv(x, y, np.arange(8), np.arange(8), "mul", "max", 8),
        spec(8, 1),
        spec(4096, 64),
    ),
}


@pytest.mark.parametrize("op", LOOPED)
def test_a_scan_saves_no_reshaped_or_cast_copy_for_each_step(op):
    function, state, shared = LOOPED[op]

    def pullback(state, shared):
        def advance(state, _):
            return state + function(state, shared).mean(), None

        return jax.vjp(lambda state: jax.lax.scan(advance, state, length=32)[0], state)[1]

    saved = jax.tree.leaves(jax.eval_shape(pullback, state, shared))
    assert sum(x.size for x in saved) < 8 * shared.size


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", LOOPED)
def test_nor_does_a_scan_of_gradient_steps(op):
    function, state, shared = LOOPED[op]

    def final(state, shared):
        gradient = jax.grad(lambda state: jnp.sin(function(state, shared).mean()))
        return jax.lax.scan(lambda x, _: (x - gradient(x), None), state, length=128)[0].sum()

    copy = shared.size * shared.dtype.itemsize / 1e6
    assert megabytes(jax.grad(final), state, shared) < 64 * copy


@pytest.mark.exhaustive
def test_a_shared_cloud_saves_no_search_for_each_item():
    # The nearest points of the shared cloud would take 205 MB for all items.
    gradient = mapped_gradient(spatial.chamfer_distance)
    assert megabytes(gradient, spec(100_000, 3), spec(512, 1, 3)) < 100


# Each takes the shared operand, of shape (4,), and an item's own.
BROADCAST_BY_VMAP = {
    "concat": lambda c, x: jaxops.concat([c, x]),
    "stack": lambda c, x: jaxops.stack([c, x]),
    "where": lambda c, x: jaxops.where(x > 0, c, x),
    "clip": lambda c, x: jaxops.clip(c, -x),
    "slice_scatter": lambda c, x: jaxops.slice_scatter(x, c, [0], [0], [4], [1]),
    "masked sum": lambda c, x: jaxops.sum(c, where=x > 0),
    "linear": lambda c, x: F.linear(x, jnp.diag(x), c),
    "conv1d": lambda c, x: F.conv1d(x[None, :1, None], x[:, None, None], c),
    "send_recv": lambda c, x: geometric.send_recv(
        lambda u, _, e: u * e, [0], [0], src=c[None], edge=x[None]
    ),
}


@pytest.mark.parametrize("op", BROADCAST_BY_VMAP)
def test_a_shared_half_precision_operand_gets_a_float32_sum(op):
    weights = np.float32(1 + np.arange(30_000) % 2 / 128)

    def loss(c, items):
        results = jax.vmap(BROADCAST_BY_VMAP[op], (None, 0))(c, items)
        return results.astype(np.float32).reshape(len(items), -1).sum(1) @ weights

    ones = jnp.ones((30_000, 4), jnp.bfloat16)
    gradient = jax.jit(jax.grad(loss))(ones[0] / 2, ones)
    assert_close(gradient, np.full(4, weights.sum()), rtol=2**-8)
