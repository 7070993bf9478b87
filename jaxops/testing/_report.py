"""The audit's findings as Markdown tables."""

from collections import defaultdict
from collections.abc import Mapping

from jaxops.testing._records import RECORDS
from jaxops.testing._suite import DTYPES

# For each op, each check's finding or None.
Findings = Mapping[str, Mapping[str, str | None]]


def _cell(op: str, check: str, problem: str | None) -> str:
    record = RECORDS[op]
    if problem:
        return "FAILED"
    if check in record.refuses or check in record.exceptions:
        return "no"
    if check not in DTYPES:
        return "yes"
    if op == "geometric.degree":
        return "yes" if check == "int32" else "n/a"
    return "F" if check in ("bool", "int32") else "F B"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in ruled)


def _grid(findings: Findings, dtypes: bool) -> str:
    checks = [check for check in next(iter(findings.values())) if (check in DTYPES) == dtypes]
    rows = [
        [op, *(_cell(op, check, found[check]) for check in checks)]
        for op, found in findings.items()
    ]
    return _table([["Op", *checks], *rows])


def report(findings: Findings) -> str:
    """The support tables, with a reason for each exception."""
    reasons = defaultdict(list)
    for op in findings:
        for check, reason in {**RECORDS[op].refuses, **RECORDS[op].exceptions}.items():
            reasons[check, reason].append(f"`{op}`")
    sections = [
        "## Dtypes",
        "F: works forward. B: works backward, with gradients of that dtype. no: raises TypeError.",
        _grid(findings, dtypes=True),
        "## Transformations",
        _grid(findings, dtypes=False),
    ]
    if reasons:
        lines = (
            f"- **{check}**, {', '.join(ops)}: {reason}."
            for (check, reason), ops in reasons.items()
        )
        sections += ["## Exceptions", "\n".join(lines)]
    return "\n\n".join(sections) + "\n"
