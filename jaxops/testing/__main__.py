"""Audit every op of jaxops on this machine's default backend."""

import argparse
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import jax

from jaxops import use_implementation
from jaxops._core.records import Record
from jaxops.testing._findings import Findings
from jaxops.testing._probe import has_float64
from jaxops.testing._records import select_records
from jaxops.testing._report import report
from jaxops.testing._suite import audit, audit_alias


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m jaxops.testing", description=__doc__)
    parser.add_argument("ops", nargs="?", default=".*", help="regular expression for op names")
    parser.add_argument("--implementation", choices=["auto", "xla", "native"], default="auto")
    parser.add_argument(
        "--backend", choices=["cpu", "gpu", "tpu"], help="fail unless it is the default backend"
    )
    parser.add_argument(
        "--part", default="1/1", metavar="I/N", help="the I-th of N shares of the ops"
    )
    parser.add_argument("--json", type=Path, help="append a line to this file after each op")
    return parser


def _chosen(pattern: str, part: str) -> list[Record]:
    """Part I of N has every Nth op, so that each part has some of the slow families."""
    chosen = select_records(pattern)
    share = re.fullmatch(r"(\d+)/(\d+)", part)
    if not share or not 1 <= int(share[1]) <= int(share[2]) <= len(chosen):
        raise ValueError(f"--part must be I/N with 1 <= I <= N <= {len(chosen)}, got {part!r}")
    return chosen[int(share[1]) - 1 :: int(share[2])]


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr, flush=True)


def _main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, backend = parser.parse_args(argv), jax.default_backend()
    try:
        chosen = _chosen(options.ops, options.part)
    except ValueError as problem:
        parser.error(str(problem))
    if options.backend not in (None, backend):
        parser.error(f"JAX's default backend is {backend}, not {options.backend}")
    setting = f"jax {jax.__version__} on {jax.devices()[0].device_kind}"
    _say(setting)
    if not has_float64():
        _say("The device has no float64: checks that need it run on the host.")

    findings: dict[str, Findings] = {}
    for number, record in enumerate(chosen, 1):
        _say(f"[{number}/{len(chosen)}] {record.op}")
        if record.alias_of in findings:
            found = findings[record.alias_of] | Findings(dict(audit_alias(record).failures))
        else:
            with use_implementation(options.implementation):
                found = audit(record)
        findings[record.op] = found
        _say(*(f"FAILED {record.op}, {check}: {why}" for check, why in found.failures.items()))
        if options.json:
            line = {"op": record.op, "on": setting, "findings": found.ran, "not_run": found.not_run}
            with options.json.open("a") as file:
                print(json.dumps(line), file=file)
        jax.clear_caches()  # Thousands of live programs can exhaust the process's memory maps.
    print(report(findings), end="")
    ran = sum(len(found.ran) for found in findings.values())
    failed = sum(len(found.failures) for found in findings.values())
    not_run = sum(len(found.not_run) for found in findings.values())
    _say(f"{ran - failed} checks passed, {failed} failed, {not_run} not run")
    return 1 if failed else 0


if __name__ == "__main__":
    jax.config.update("jax_num_cpu_devices", 4)  # This process is the audit's own.
    sys.exit(_main())
