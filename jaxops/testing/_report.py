"""The audit's findings as Markdown tables."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from jaxops.testing._findings import Findings
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import CHECK_NAMES, DTYPES

# Where the rows of a grid already name the ops, a longer list is given as a count.
_MOST_NAMED = 12


def _cell(op: str, check: str, found: Findings) -> str:
    record = RECORDS[op]
    if check not in found.ran:
        return "not run"
    if found.ran[check]:
        return "FAILED"
    if check in record.refuses or check in record.exceptions:
        return "no"
    if check not in DTYPES:
        return "yes"
    return "F B" if "gradient" in found.ran and check not in ("bool", "int32") else "F"


def short_name(op: str) -> str:
    """The op as the tables and the API index spell it."""
    return op.replace("nn.functional.", "F.")


def _names(ops: Iterable[str]) -> str:
    return ", ".join(sorted(map(short_name, ops)))


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    titles = list(header)
    lines = [titles, ["-" * len(title) for title in titles], *rows]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, cells, map(len, titles)))} |" for cells in lines
    )


def _grid(findings: Mapping[str, Findings], checks: list[str]) -> str:
    """One row for all ops that fare alike, the commonest first."""
    alike = defaultdict(list)
    for op, found in findings.items():
        alike[tuple(_cell(op, check, found) for check in checks)].append(op)
    rows = sorted(alike.items(), key=lambda row: (-len(row[1]), row[0]))
    return _table([*checks, "Ops"], ([*cells, _names(ops)] for cells, ops in rows))


def _by_reason(reasons: Mapping[str, Mapping[str, str]]) -> list[tuple[str, str, tuple[str, ...]]]:
    """Rows of checks, a reason and ops, from each op's reason for each check."""
    ops_of = defaultdict(list)
    for op, own in reasons.items():
        for check, reason in own.items():
            ops_of[check, reason].append(op)
    checks_of = defaultdict(list)
    for check, reason in sorted(ops_of, key=lambda key: CHECK_NAMES.index(key[0])):
        checks_of[reason, tuple(ops_of[check, reason])].append(check)
    return sorted((", ".join(checks), reason, ops) for (reason, ops), checks in checks_of.items())


def report(findings: Mapping[str, Findings]) -> str:
    """The support tables, with a reason for each exception and each check that was not run."""
    sections = [
        "## Dtypes",
        "F: works forward. B: works backward, with gradients of that dtype. no: raises TypeError.",
        _grid(findings, list(DTYPES)),
        "## Transformations",
        _grid(findings, [check for check in CHECK_NAMES if check not in DTYPES]),
    ]
    exceptions = {op: {**RECORDS[op].refuses, **RECORDS[op].exceptions} for op in findings}
    if rows := _by_reason(exceptions):
        named = ((checks, reason, _names(ops)) for checks, reason, ops in rows)
        sections += ["## Exceptions", _table(["Not for", "Why", "Ops"], named)]
    if rows := _by_reason({op: found.not_run for op, found in findings.items()}):
        named = (
            (checks, reason, _names(ops) if len(ops) <= _MOST_NAMED else f"{len(ops)} ops")
            for checks, reason, ops in rows
        )
        sections += ["## Not run", _table(["Checks", "Why", "Ops"], named)]
    return "\n\n".join(sections) + "\n"
