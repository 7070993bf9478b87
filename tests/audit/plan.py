"""Which checks of the audit each op meets in the quick run. The exhaustive run has the rest."""

import os
from collections import defaultdict
from unittest import mock

import jax

from jaxops._core import staging
from jaxops.testing._probe import inexact
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import probe_of


def in_this_part(ops):
    """All the ops; or every Nth from the Ith on, if `JAXOPS_AUDIT_PART` is "I/N"."""
    part, count = map(int, os.environ.get("JAXOPS_AUDIT_PART", "1/1").split("/"))
    return list(ops)[part - 1 :: count]


class _Reached(Exception):
    pass


def body_of(record):
    """The first compiled function of a family that the op gives floats to, or else its name."""
    call = staging.call_on_any_mesh

    def stop(function, *args):
        is_helper = function.func.__module__.startswith(("jaxops._core", "jaxops._numerics"))
        if is_helper or not inexact(map(jax.typeof, jax.tree.leaves(args))):
            return call(function, *args)
        raise _Reached(function.func.__wrapped__)

    probe = probe_of(record, record.typical)
    with mock.patch.object(staging, "call_on_any_mesh", stop):
        try:
            jax.eval_shape(probe.apply, probe.arrays)
        except _Reached as reached:
            return reached.args[0]
    return record.op


# The ops that share each compiled function, which is called their body.
BODIES = defaultdict(list)
for _record in RECORDS.values():
    if not _record.alias_of:
        BODIES[body_of(_record)].append(_record.op)

# Every op meets these, which share one program in float32 and one in float64.
_OWN = {"errors", "gradient", "float32", "float64", "range", "transpose"}
# These mostly test the body, so they are spread over its ops. The first op gets `computed`, and
# each other op gets one of these.
_DEALT = ["vmap", "bfloat16", "empty", "jit", "hessian", "forward", "sharding", "scan", "export"]
QUICK_CHECKS = {
    op: _OWN | {_DEALT[(number + position) % len(_DEALT)] if position else "computed"}
    for number, ops in enumerate(BODIES.values())
    for position, op in enumerate(ops)
}
