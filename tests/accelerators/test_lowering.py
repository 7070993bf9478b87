"""What the programs for CUDA and TPU hold at real sizes, before XLA fuses anything. None runs."""

import functools
import math
import re

import jax
import numpy as np
import pytest

import jaxops
from jaxops import geometric, spatial
from jaxops._core import dispatch
from jaxops.testing._probe import inexact
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import probe_of
from tests.helpers import as_users_compile, in_ci, lowered, spec, with_gradients

pytestmark = pytest.mark.sampled

NODES, ENDS = spec(500_000, 64), spec(10**7, dtype=np.int32)
GRAPH, POINTS, CLOUD = (NODES, spec(10**7, 1), ENDS, ENDS), spec(6500, 64), spec(200_000, 3)


def gated(x, a, src, dst):
    return geometric.send_recv(lambda u, v, _: u * jax.nn.sigmoid(v @ a), src, dst, src=x, dst=x)


def built_in(message, reduce):
    return with_gradients(lambda *args: geometric.send_ue_recv(*args, message, reduce))


# Edges by features, and all differences or pairs, would each have over 600 million elements.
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
}


@pytest.mark.parametrize("platform", ["cuda", in_ci("tpu")])
@pytest.mark.parametrize("name", PROGRAMS)
def test_no_array_outgrows_a_block(name, platform):
    text = lowered(*PROGRAMS[name], platform=platform)
    shapes = {tuple(map(int, s.split("x"))) for s in re.findall(r"tensor<([\dx]+)x[a-z]", text)}
    assert max(map(math.prod, shapes)) <= 2**26
    names = set(re.findall(r"jaxops\.\w+\.(\w+)[/\"]", text))
    assert any(name.endswith("blocks") for name in names)
    assert not [name for name in names if name.endswith(("native", "chunks", "tiles"))]


def test_a_solve_on_cuda_takes_no_step_for_each_row():
    solve = with_gradients(jaxops.linalg.solve)
    assert "stablehlo.while" not in lowered(solve, spec(9, 40, 40), spec(9, 40), platform="cuda")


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


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", [op for op, record in RECORDS.items() if not record.alias_of])
def test_only_the_documented_products_follow_the_default_precision(op):
    record = RECORDS[op]
    texts = []
    for call in (record.typical, *record.large):
        probe = probe_of(record, call)
        weights = inexact(probe.compiled.eval_shape(probe.arrays))
        texts.append(lowered(probe.vjp, probe.arrays, weights, platform="cuda"))
    assert any(map(has_a_default_product, texts)) == (op in FOLLOWING_JAX)
