"""The generic suite: every op's record meets every check of the audit."""

import pytest

import jaxops
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import audit


@pytest.mark.parametrize("op", RECORDS)
def test_op_passes_the_audit(op):
    findings = audit(RECORDS[op])
    assert {check: problem for check, problem in findings.items() if problem} == {}


def test_every_public_op_has_a_record():
    modules = [jaxops, jaxops.linalg, jaxops.geometric, jaxops.nn, jaxops.nn.functional]
    public = {
        f"{module.__name__}.{name}".removeprefix("jaxops.")
        for module in modules
        for name in module.__all__
        if callable(getattr(module, name))
    }
    assert public - {"check_indices", "geometric.Graph"} == set(RECORDS)
