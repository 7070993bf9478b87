"""The plain graph functions where they sort their edges, against SciPy's sparse products."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax.sharding import PartitionSpec
from scipy import sparse

from jaxops import geometric
from jaxops._numerics import workarounds
from jaxops._ops.geometric.neighbour_lists import list_neighbours
from tests.helpers import as_users_compile, assert_close, normal, on


def layer(x, y, src, dst, g):
    def send(x, y):
        return geometric.send_ue_recv(x, y, src, dst, "mul", out_size=len(g))

    result, pullback = jax.vjp(send, x, y)
    return result, *pullback(g)


def in_scipy(x, y, src, dst, g):
    x, y, g = (a.astype(float) for a in (x, y, g))
    real = (src >= 0) & (src < len(x)) & (dst >= 0) & (dst < len(g))
    src, dst = src[real].astype(int), dst[real].astype(int)
    matrix = sparse.coo_array((y[real, 0], (dst, src)), (len(g), len(x)))
    dy = np.zeros_like(y)
    dy[real, 0] = (x[src] * g[dst]).sum(1)
    return matrix @ x, matrix.T @ g, dy


def problem(src, dst, sources=9, targets=7, features=16):
    x, g = normal(sources, features), normal(targets, features, seed=2)
    return x, normal(len(src), 1, seed=1), src, dst, g


def check(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs, atol=1e-5 * max(np.abs(theirs).max(), 1))


def patterns(count=61):
    """Edges of one length between 9 sources and 7 targets, whose rows differ in number."""
    rng, places = np.random.default_rng(0), np.arange(count)
    yield rng.integers(0, 9, count), rng.integers(0, 7, count)
    yield places % 9, places % 7
    yield np.full(count, 8), np.full(count, 6)
    yield np.zeros(count, int), np.zeros(count, int)
    yield np.minimum(places // 8, 8), np.minimum(places // 9, 6)
    yield rng.integers(-3, 12, count), rng.integers(-3, 10, count)
    yield np.where(places == 60, 4, -1), np.full(count, 3)
    yield np.full(count, -1), np.full(count, -1)


@on("rows")
@pytest.mark.parametrize("dtype", [np.int8, np.uint32, np.int64])
def test_any_degrees_and_any_bad_index(dtype):
    with jax.enable_x64(dtype == np.int64):
        compiled = jax.jit(layer)
        for src, dst in patterns():
            if dtype == np.int64:
                src = np.where(src < 0, 2**32 + 1, src)
            arguments = problem(src.astype(dtype), dst.astype(dtype))
            check(compiled(*arguments), in_scipy(*arguments))


@on("rows")
def test_a_batch_of_graphs():
    problems = [problem(*edges) for edges in patterns()]
    batch = [np.stack(column) for column in zip(*problems, strict=True)]
    assert jax.eval_shape(jax.vmap(layer), *(a[:0] for a in batch))[0].shape == (0, 7, 16)
    got = jax.jit(jax.vmap(layer))(*batch)
    check(got, map(np.stack, zip(*(in_scipy(*p) for p in problems), strict=True)))


@on("rows")
def test_a_graph_on_each_device():
    problems = [problem(*edges) for edges in patterns()][3:7]
    mesh = jax.make_mesh((4,), ("graphs",), (jax.sharding.AxisType.Auto,))
    spec = PartitionSpec("graphs")
    spread = jax.shard_map(layer, mesh=mesh, in_specs=spec, out_specs=spec)
    got = jax.jit(spread)(*map(np.concatenate, zip(*problems, strict=True)))
    check(got, map(np.concatenate, zip(*(in_scipy(*p) for p in problems), strict=True)))


@on("rows")
def test_one_export_serves_every_platform():
    arguments = jax.tree.map(jnp.asarray, problem(*next(patterns())))
    exported = export.export(jax.jit(layer), platforms=["cpu", "cuda", "tpu"])(*arguments)
    check(exported.call(*arguments), in_scipy(*map(np.asarray, arguments)))


@on("rows")
def test_sorting_with_jit_disabled():
    arguments = problem(*(edges.clip(0, 6) for edges in next(patterns())))
    with jax.disable_jit():
        check(layer(*arguments), in_scipy(*arguments))


def test_a_large_graph_is_sorted_by_machine_loops_that_copy_no_array():
    nodes, rng = 3001, np.random.default_rng(0)
    src, dst = (nodes * rng.random((2, 70_001)) ** 2).astype(np.int32)
    arguments = problem(src, dst, nodes, nodes, features=64)

    def scaled_inside(x, y, *others):
        return layer(x * 1.37, y + 0.25, *others)

    compiled = as_users_compile(scaled_inside, *arguments)
    x, y, *others = arguments
    check(compiled(*arguments), in_scipy(x * 1.37, y + 0.25, *others))
    if workarounds.updates_in_place():
        text = compiled.as_text()
        assert len(re.findall(r" call\(.*xla_cpu_small_call", text)) >= 6  # Three for either end.
        # A copy of the cursors for each edge would make the sort quadratic.
        assert f"s32[{nodes + 1}]" in text
        assert not re.search(rf"s32\[{nodes + 1}\]\S* copy\(", text)
        assert " conditional(" in text  # Rows beyond the last edge are skipped.


@pytest.mark.parametrize(("degree", "width"), [(3, 4), (20, 8)])
def test_rows_are_as_wide_as_the_degrees_call_for(degree, width):
    ends = np.arange(10 * degree) % 10
    assert list_neighbours(ends, ends, 10).by_target.edges.shape[1] == width
