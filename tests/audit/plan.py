"""Which checks of the audit each op meets in the quick run. The exhaustive run has the rest."""

from collections import defaultdict
from unittest import mock

import jax

from jaxops._core import staging
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import probe_of


class _Reached(Exception):
    pass


def body_of(record):
    """The first compiled function that the op calls, or else its own name."""

    def stop(function, *_):
        raise _Reached(function.func)

    probe = probe_of(record, record.typical)
    with mock.patch.object(staging, "call_on_any_mesh", stop):
        try:
            jax.eval_shape(probe.apply, probe.arrays)
        except _Reached as reached:
            return reached.args[0]
    return record.op


BODIES = defaultdict(list)
for _record in RECORDS.values():
    if not _record.alias_of:
        BODIES[body_of(_record)].append(_record.op)
