"""Audit every op of jaxops on this machine's default backend."""

import argparse
import importlib.util
import re
import sys
from collections.abc import Sequence

import jax

from jaxops import use_implementation
from jaxops.testing._records import RECORDS
from jaxops.testing._report import report
from jaxops.testing._suite import audit, audit_alias


def _main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m jaxops.testing", description=__doc__)
    parser.add_argument("ops", nargs="?", default=".*", help="regular expression for op names")
    parser.add_argument("--implementation", choices=["auto", "xla", "native"], default="auto")
    options = parser.parse_args(argv)
    pattern = options.ops
    try:
        chosen = [
            record for op, record in RECORDS.items() if re.fullmatch(rf"(.*\.)?({pattern})", op)
        ]
    except re.error as problem:
        parser.error(f"{pattern!r} is not a regular expression: {problem}")
    if not chosen:
        parser.error(f"no op matches {pattern!r}")
    print(f"jax {jax.__version__} on {jax.default_backend()}", file=sys.stderr)
    skip: frozenset[str] = frozenset()
    if importlib.util.find_spec("flatbuffers") is None:
        print(
            "Export is not checked: serialising needs `pip install flatbuffers`.", file=sys.stderr
        )
        skip = frozenset(["export"])
    if jax.local_device_count() == 1:
        print("NaN across devices is not checked: there is only one.", file=sys.stderr)
        skip |= {"devices"}

    findings: dict[str, dict[str, str | None]] = {}
    for number, record in enumerate(chosen, 1):
        print(f"[{number}/{len(chosen)}] {record.op}", file=sys.stderr, flush=True)
        if record.alias_of in findings:
            own = {check: problem for check, problem in audit_alias(record).items() if problem}
            findings[record.op] = {**findings[record.alias_of], **own}
        else:
            with use_implementation(options.implementation):
                findings[record.op] = audit(record, skip)
        jax.clear_caches()  # Thousands of live programs can exhaust the process's memory maps.
    print(report(findings), end="")
    failures = [
        f"FAILED {op}, {check}: {problem}"
        for op, found in findings.items()
        for check, problem in found.items()
        if problem
    ]
    total = sum(map(len, findings.values()))
    print(
        *failures,
        f"{total - len(failures)} checks passed, {len(failures)} failed",
        sep="\n",
        file=sys.stderr,
    )
    return 1 if failures else 0


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)  # This process is the audit's own.
    sys.exit(_main())
