"""The audit record of every op. See `Record` for what one holds."""

import functools
import importlib
import pkgutil
import re
from typing import Any

import jaxops
from jaxops import _ops
from jaxops._core.records import Record

RECORDS: dict[str, Record] = {
    record.op: record
    for family in pkgutil.iter_modules(_ops.__path__)
    for record in importlib.import_module(f"{_ops.__name__}.{family.name}.records").RECORDS
}


def select_records(pattern: str) -> list[Record]:
    """The records of the ops whose name, with or without its module, matches the pattern."""
    try:
        chosen = [r for op, r in RECORDS.items() if re.fullmatch(rf"(.*\.)?({pattern})", op)]
    except re.error as problem:
        raise ValueError(f"{pattern!r} is not a regular expression: {problem}") from None
    if not chosen:
        raise ValueError(f"no op matches {pattern!r}")
    return chosen


def function_of(record: Record) -> Any:
    """The function that the audit calls: the record's adapter, or else the public op."""
    return record.adapter or functools.reduce(getattr, record.op.split("."), jaxops)
