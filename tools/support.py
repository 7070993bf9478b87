"""Audit ops on all cores, and rewrite the support table: `python -m tools.support [ops]`.

`audited_ops.json` keeps the outcome, so that a new op can be added without auditing the rest again.
It is written only if no check fails, and lists for each op the checks that could not run.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from jaxops.testing._records import RECORDS, select_records
from jaxops.testing._suite import CHECK_NAMES
from tools import pages


def _audit(ops: str, parts: int) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{part}.jsonl") for part in range(1, parts + 1)]
        command = [sys.executable, "-m", "jaxops.testing", ops, "--backend=cpu"]
        runs = [
            subprocess.Popen(
                [*command, f"--part={part}/{parts}", f"--json={path}"], stdout=subprocess.DEVNULL
            )
            for part, path in enumerate(paths, 1)
        ]
        if any([run.wait() for run in runs]):  # noqa: C419, since all must end.
            sys.exit("The audit failed, so the table is unchanged.")
        return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def _main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.support", description=__doc__)
    parser.add_argument("ops", nargs="?", default=".*", help="regular expression for op names")
    ops = parser.parse_args().ops
    try:
        count = len(select_records(ops))
    except ValueError as problem:
        parser.error(str(problem))
    before = json.loads(pages.AUDITED_OPS.read_text())
    if count < len(RECORDS) and before["checks"] != list(CHECK_NAMES):
        parser.error("the audit's checks have changed, so it must run on all ops")
    lines = _audit(ops, min(os.cpu_count() or 1, count))
    known = before["not_run"] | {line["op"]: line["not_run"] for line in lines}
    rows = (f"{json.dumps(op)}: {json.dumps(known[op])}" for op in sorted(known) if op in RECORDS)
    head = f'{{"checks": {json.dumps(CHECK_NAMES)},\n"not_run": {{\n'
    pages.AUDITED_OPS.write_text(head + ",\n".join(rows) + "\n}}\n")  # One line for each op.
    pages.write()


if __name__ == "__main__":
    _main()
