"""What the programs for CUDA and TPU hold at real sizes, before XLA fuses anything. None runs."""

import functools
import math
import re

import jax
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg, spatial
from jaxops._core import dispatch
from jaxops.nn.functional import scaled_dot_product_attention
from jaxops.testing._probe import inexact
from jaxops.testing._records import RECORDS
from tests.accelerators.programs import for_cuda_and_tpu, programs_of, trip_counts
from tests.helpers import as_users_compile, in_ci, lowered, spec, with_gradients
from tests.models import saved

pytestmark = pytest.mark.sampled

NODES, ENDS = spec(500_000, 64), spec(10**7, dtype=np.int32)
GRAPH, POINTS, CLOUD = (NODES, spec(10**7, 1), ENDS, ENDS), spec(6500, 64), spec(200_000, 3)


def gated(x, a, src, dst):
    return geometric.send_recv(lambda u, v, _: u * jax.nn.sigmoid(v @ a), src, dst, src=x, dst=x)


def built_in(message, reduce):
    return with_gradients(lambda *args: geometric.send_ue_recv(*args, message, reduce))


# Edges by features, and all differences, pairs or scores, would have over 600 million elements.
PROGRAMS = {
    "weighted sum": (built_in("mul", "sum"), *GRAPH),
    "mean": (built_in("add", "mean"), *GRAPH),
    "max": (built_in("div", "max"), *GRAPH),
    "dot": (with_gradients(lambda x, *e: geometric.send_uv(x, x, *e, "dot")), NODES, ENDS, ENDS),
    "message": (with_gradients(gated), NODES, spec(64), ENDS, ENDS),
    **{
        f"cdist {p}": (with_gradients(functools.partial(jaxops.cdist, p=p)), POINTS, POINTS)
        for p in (1, 2, np.inf)
    },
    "pdist": (with_gradients(jaxops.pdist), POINTS),
    "knn": (with_gradients(lambda x: spatial.knn(x, x, 64).distances), spec(200_000, 64)),
    "chamfer": (with_gradients(spatial.chamfer_distance), CLOUD, CLOUD),
    "radius": (lambda x, cell: spatial.radius_graph(x, 5.0, 10**7, cell=cell), CLOUD, spec(3, 3)),
    "attention": (
        with_gradients(functools.partial(scaled_dot_product_attention, is_causal=True)),
        *[spec(8, 8192, 16, 64)] * 3,
    ),
}
SEARCHES = {"knn", "chamfer", "radius"}


@pytest.mark.parametrize("platform", ["cuda", in_ci("tpu")])
@pytest.mark.parametrize("name", PROGRAMS)
def test_no_array_outgrows_a_block(name, platform):
    text = lowered(*PROGRAMS[name], platform=platform)
    shapes = {tuple(map(int, s.split("x"))) for s in re.findall(r"tensor<([\dx]+)x[a-z]", text)}
    assert max(map(math.prod, shapes)) <= 2**26
    names = set(re.findall(r"jaxops\.\w+\.(\w+)[/\"]", text))
    assert any(name.endswith("blocks") for name in names)
    assert not [name for name in names if name.endswith(("native", "chunks", "tiles"))]


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name not in SEARCHES])
def test_only_a_search_waits_for_the_host(name):
    counts = trip_counts(lowered(*PROGRAMS[name], platform="cuda"))
    assert None not in counts
    assert max(counts, default=0) <= 256


MATRICES, PIVOTS = spec(9, 300, 300), spec(9, 300, dtype=np.int32)
SOLVES = {
    "solve": (linalg.solve, MATRICES, spec(9, 300)),
    "inv": (linalg.inv, MATRICES),
    "slogdet": (linalg.slogdet, MATRICES),
    "lu": (lambda a: linalg.lu(a)[0], MATRICES),
    "lu_unpack": (linalg.lu_unpack, MATRICES, PIVOTS),
    "lu_solve": (linalg.lu_solve, spec(9, 300, 2), MATRICES, PIVOTS),
}


@pytest.mark.parametrize("name", SOLVES)
def test_a_solve_on_cuda_takes_no_step_for_each_row(name):
    function, *args = SOLVES[name]
    assert not trip_counts(lowered(with_gradients(function), *args, platform="cuda"))


def test_only_the_gradient_of_a_singular_determinant_takes_a_step_for_each_row():
    assert not trip_counts(lowered(linalg.det, MATRICES, platform="cuda"))
    assert trip_counts(lowered(with_gradients(linalg.det), MATRICES, platform="cuda")) == [300]


@pytest.mark.exhaustive
@pytest.mark.usefixtures("dropping")  # Poisoning bad indices with NaN adds a loop.
def test_the_loop_of_a_message_has_a_length_that_the_compiler_knows():
    def lengths_of(implementation):
        with dispatch.prefer(implementation):
            text = as_users_compile(gated, NODES, spec(64), ENDS, ENDS).as_text()
        return ["known_trip_count" in line for line in text.splitlines() if " while(" in line]

    assert all(lengths_of("blocks"))
    assert not all(lengths_of("chunks"))


def has_a_default_product(text):
    lines = re.findall(r"stablehlo\.(?:dot_general|convolution).*x[fc]\w+[<>].*", text)
    return any("HIGHEST" not in line for line in lines)


# As `docs/rules.md` says. In `send_recv` the products are those of the user's message.
FOLLOWING_JAX = {
    *("matmul", "bmm", "mv", "mm", "addmm", "einsum"),
    *("tensordot", "linalg.multi_dot", "vision.ops.deform_conv2d"),
    *(f"nn.functional.{op}" for op in ("linear", "bilinear", "scaled_dot_product_attention")),
    *(f"nn.functional.{op}" for op in ("lstm", "gru", "simple_rnn")),
    *(f"nn.functional.conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")),
}


# The ops whose records reach a loop whose length depends on data, and what it has a step for.
# `test_loops.py` counts those steps, and those of `knn`, whose records are too small to reach it.
WAITING = {
    "geometric.weighted_sample_neighbors": "a block of edges",
    "linalg.matrix_exp": "a squaring, of which there are as many as the norm has bits",
    "spatial.neighbor_list": "what `radius_graph` has one for, since it calls that search",
    "spatial.radius_graph": "a block of candidates, or a halving of a column of cells",
    "vision.ops.nms": "a block of boxes, a few blocks of kept ones, or a few rounds in a block",
    "vision.ops.roi_align": "two by two pixels of each bin of a block of boxes",
}


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", [op for op, record in RECORDS.items() if not record.alias_of])
def test_only_the_documented_ops_follow_the_default_precision_or_wait_for_the_host(op):
    for_cuda, for_tpu = programs_of(RECORDS[op])
    for texts in (for_cuda, for_tpu):
        assert any(map(has_a_default_product, texts)) == (op in FOLLOWING_JAX)
    # Only a GPU waits. On a TPU, JAX's own SVD is such a loop too.
    assert any(None in trip_counts(text) for text in for_cuda) == (op in WAITING)


@pytest.mark.exhaustive
@pytest.mark.parametrize("name", ["fused_network", "fused_attention", "counted_loops", "branching"])
def test_a_loaded_model_and_its_gradient_never_wait_in_a_loop(name):
    model, answers = saved.load(name)
    step = with_gradients(lambda *args: inexact(model.apply(*args)))
    for text in for_cuda_and_tpu(step, model.params, *saved.numbered(answers, "input")):
        assert None not in trip_counts(text)
