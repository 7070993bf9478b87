"""Every op passes the audit, with the outcome that the support table shows."""

import jax
import pytest

import jaxops
from jaxops._core.steps import STEPS
from jaxops.testing._probe import host
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import CHECK_NAMES, audit, audit_alias, probe_of, require_reference
from tests.audit.plan import BODIES, QUICK_CHECKS, in_this_part
from tests.helpers import PUBLIC_MODULES, chosen, needs_kernels
from tools.pages import recorded_findings

RECORDED = recorded_findings()
WITH_KERNELS = {s.name for s in STEPS if s.implementations[0].name == "native"}


def assert_as_in_the_table(op, checks):
    found = audit(RECORDS[op], checks)
    assert found.failures == {}
    not_run = {check: why for check, why in RECORDED[op].not_run.items() if check in checks}
    assert found.not_run == not_run, f"run `python -m tools.support {op}`"


@pytest.mark.parametrize("op", in_this_part(QUICK_CHECKS))
def test_op_passes_its_share_of_the_audit(op):
    assert_as_in_the_table(op, QUICK_CHECKS[op])


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", in_this_part(QUICK_CHECKS))
def test_op_passes_the_rest_of_the_audit(op):
    assert_as_in_the_table(op, set(CHECK_NAMES) - QUICK_CHECKS[op])


@pytest.mark.parametrize("op", QUICK_CHECKS)
def test_all_samples_in_one_program_give_numpys_values(op):
    record = RECORDS[op]
    probes = [probe_of(record, call) for call in record.samples]
    run = jax.jit(lambda arrays: [p.apply(x) for p, x in zip(probes, arrays, strict=True)])
    for probe, got in zip(probes, run([p.arrays for p in probes]), strict=True):
        require_reference(record, probe, probe.arrays, host(got))


def test_ops_are_grouped_by_the_function_that_they_share():
    body_of = {op: body for body, ops in BODIES.items() for op in ops}
    assert body_of["sin"] is body_of["nn.functional.relu"] is not body_of["add"]
    assert body_of["cdist"] is not body_of["expand"]


def test_the_table_has_every_op_and_check():
    assert set(RECORDED) == set(RECORDS), "run `python -m tools.support` for the new op"
    assert all({*found.ran, *found.not_run} == set(CHECK_NAMES) for found in RECORDED.values())


# These run no kernel whatever is chosen, so they would only be repeated.
_ALWAYS_IN_XLA = {"errors", "export", "devices", "sharding", "complex64", "bool"}
_MAY_RUN_KERNELS = set(CHECK_NAMES) - _ALWAYS_IN_XLA
# Left to choose, these take their kernels at any size.
_ALWAYS_ON_KERNELS = [
    op
    for op in QUICK_CHECKS
    if op.startswith(("geometric", "spatial"))
    and not op.endswith(("add_self_loops", "subgraph", "batch_graphs", "sample_neighbors"))
    and op != "geometric.triplets"
]
# These take theirs only from some size on.
_ON_KERNELS_IF_LARGE = [
    *("cdist", "pdist", "max", "gather", "scatter_nd_add", "sort", "topk", "cumsum", "bmm"),
    *(f"nn.functional.{op}" for op in ("conv2d", "conv2d_transpose", "max_pool2d", "avg_pool2d")),
    *(f"nn.functional.{op}" for op in ("layer_norm", "batch_norm", "lstm")),
    "nn.functional.scaled_dot_product_attention",
    "geometric.triplets",
    *(f"linalg.{op}" for op in ("svd", "eigh", "qr")),
    *(f"nn.functional.{op}" for op in ("softmax", "log_softmax", "interpolate", "grid_sample")),
    *(f"linalg.{op}" for op in ("lu", "lu_solve", "det", "slogdet", "solve", "inv")),
    *(f"linalg.{op}" for op in ("cholesky", "cholesky_solve", "triangular_solve")),
]


def kernels_of(op, *calls):
    probes = [probe_of(RECORDS[op], call) for call in calls]
    reached = (chosen(p.vjp, p.arrays, p.cotangents(p.arrays)) for p in probes)
    return {name for names in reached for name in names if name.endswith(".native")}


@needs_kernels
@pytest.mark.exhaustive
def test_the_ops_that_are_listed_reach_every_kernel():
    reached = set()
    with jaxops.use_implementation("native"):
        for op in (*_ALWAYS_ON_KERNELS, *_ON_KERNELS_IF_LARGE):
            reached |= kernels_of(op, RECORDS[op].typical, *RECORDS[op].samples, *RECORDS[op].large)
    missing = {name for name in WITH_KERNELS if f"{name}.native" not in reached}
    # These run only in forward mode, in `send_recv` and in loaded models, and have their own tests.
    elsewhere = {"cdist_jvp", "program_extremes", "convolve_activated"}
    assert missing == elsewhere, "list an op that has this step above"


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", in_this_part(_ALWAYS_ON_KERNELS))
def test_op_passes_the_audit_without_kernels(op):
    with jaxops.use_implementation("xla"):
        assert audit(RECORDS[op], _MAY_RUN_KERNELS).failures == {}


@needs_kernels
@pytest.mark.exhaustive
@pytest.mark.parametrize("op", in_this_part(_ON_KERNELS_IF_LARGE))
def test_op_passes_the_audit_on_either_implementation(op):
    """The main audit has covered the typical call's own choice, but not other sizes of it."""
    at_other_sizes = {"samples", "empty", "large", "sharing", "vmap", "scan"}
    usual, other = ("native", "xla") if kernels_of(op, RECORDS[op].typical) else ("xla", "native")
    for implementation, checks in ((usual, at_other_sizes), (other, _MAY_RUN_KERNELS)):
        with jaxops.use_implementation(implementation):
            assert audit(RECORDS[op], checks).failures == {}


@pytest.mark.parametrize("op", [op for op, record in RECORDS.items() if record.alias_of])
def test_alias_is_its_op(op):
    assert audit_alias(RECORDS[op]).failures == {}


def test_every_public_op_has_a_record():
    public = {
        f"{module.__name__}.{name}".removeprefix("jaxops.")
        for module in PUBLIC_MODULES
        for name in module.__all__
        if callable(getattr(module, name)) and not hasattr(getattr(module, name), "_fields")
    }
    assert public - {
        "check_indices",
        "use_implementation",
        "native_library",
        "load_model",
        "from_paddle",
        "Model",
        "geometric.Graph",
        "spatial.NeighborList",
        "testing.check_op",
    } == set(RECORDS)
