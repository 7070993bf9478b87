"""Every family's records, and the op that each stands for."""

import functools
import importlib
import pkgutil
from typing import Any

import jaxops
from jaxops import _ops
from jaxops._core.records import Record

RECORDS: dict[str, Record] = {
    record.op: record
    for family in pkgutil.iter_modules(_ops.__path__)
    for record in importlib.import_module(f"{_ops.__name__}.{family.name}.records").RECORDS
}


def function_of(record: Record) -> Any:
    """What the audit calls."""
    return record.adapter or functools.reduce(getattr, record.op.split("."), jaxops)
