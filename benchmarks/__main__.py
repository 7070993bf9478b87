"""Time forward and backward passes in jaxops and its peers, and check that they agree."""

import argparse
import contextlib
import json
import os
import platform
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from tqdm import tqdm

from benchmarks.catalogue import BY_TITLE, DEFAULT_GROUPS, GROUPS, LIBRARIES
from benchmarks.eager import eager_costs
from benchmarks.publish import publish
from benchmarks.report import report
from benchmarks.rows import Row
from benchmarks.schedules import in_turns, in_waves
from jaxops import native_library


def _versions() -> dict[str, str]:
    found = {}
    for library, about in LIBRARIES.items():
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[library] = ", ".join(
                f"{name} {metadata.version(name)}" for name in about.packages.split()
            )
    return found


def _machine(libraries: list[str], device: str) -> str:
    processor = platform.machine()
    with contextlib.suppress(OSError, IndexError):
        processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = ", ".join(dict.fromkeys(_versions()[library] for library in libraries))
    software = f"{platform.system()}, Python {platform.python_version()}; {versions}"
    hardware = f"{os.cpu_count()} cores of {processor} ({native_library()} kernels)"
    if device == "cuda":
        query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
        hardware = (
            subprocess.check_output(query, text=True).splitlines()[0].replace(",", ", driver")
        )
    return f"{hardware}, {software}."


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "only", nargs="?", default="", help="regular expression for workload titles"
    )
    parser.add_argument("--device", choices=DEFAULT_GROUPS, default="cpu")
    parser.add_argument(
        "--groups", nargs="+", choices=[*GROUPS, "eager"], help="by default, all of the device's"
    )
    parser.add_argument("--peers", nargs="*", choices=list(LIBRARIES)[1:], default=list(LIBRARIES))
    parser.add_argument("--rounds", type=int, default=7, help="turns that each library gets")
    parser.add_argument("--json", type=Path, help="rewrite this file after each workload")
    parser.add_argument(
        "--publish", action="store_true", help="rewrite the tables and chart in the docs"
    )
    options = parser.parse_args()
    options.groups = options.groups or DEFAULT_GROUPS[options.device]
    if options.device == "cuda" and not shutil.which("nvidia-smi"):
        parser.error("--device cuda needs an NVIDIA driver, and nvidia-smi was not found")
    if options.device == "cuda" and not set(options.groups) <= set(DEFAULT_GROUPS["cuda"]):
        parser.error(f"--device cuda takes the groups {', '.join(DEFAULT_GROUPS['cuda'])}")
    return options


def _is_sound(row: Row) -> bool:
    exempt = ("paddle", *BY_TITLE[row["title"]].wrong)  # By design, Paddle treats ties otherwise.
    agreed = all(row.get(name, {}).get("agrees", True) for name in LIBRARIES if name not in exempt)
    return agreed and not any("error" in row.get(name, {}) for name in ("jaxops", "xla"))


def main() -> int:
    """Run the chosen workloads; fail if jaxops fails, or if a peer's result differs."""
    options = _options()
    wanted = [name for name in LIBRARIES if name in ("jaxops", *options.peers)]
    libraries = [name for name in wanted if name in _versions()]
    if missing := [name for name in wanted if name not in libraries]:
        print(f"Not installed, and so not run: {', '.join(missing)}", file=sys.stderr)
    results: Row = {"machine": _machine(libraries, options.device), "groups": {}}

    def keep(group: str, row: Row) -> None:
        results["groups"].setdefault(group, []).append(row)
        if options.json:
            options.json.write_text(json.dumps(results, indent=1))

    groups = {workload.title: g for g in options.groups for workload in GROUPS.get(g, [])}
    chosen = [BY_TITLE[title] for title in groups if re.search(options.only, title)]
    measure = in_waves if options.device == "cuda" else in_turns
    rows = []
    for row in tqdm(measure(chosen, libraries, options.rounds), total=len(chosen), unit="workload"):
        rows.append(row)
        keep(groups[row["title"]], row)
    for row in eager_costs() if "eager" in options.groups else ():
        if re.search(options.only, row["title"]):
            keep("eager", row)
    if not results["groups"]:
        sys.exit(f"No workload matches {options.only!r}.")

    print(report(results))
    if options.publish:
        publish(results)
    return 0 if all(map(_is_sound, rows)) else 1


if __name__ == "__main__":
    sys.exit(main())
