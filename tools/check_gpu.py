"""Check jaxops on an NVIDIA GPU: the most telling checks first, on all cores.

Each check is a process. Its verdict is added to `results.jsonl` and its output to `output.log` as
soon as it ends, so a run that is cut short loses little, and the next one skips what has passed.
"""

import argparse
import collections
import itertools
import json
import os
import pkgutil
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from jaxops.testing._records import RECORDS

ROOT = Path(__file__).parents[1]
# A name, and the arguments of Python.
Checks = Iterator[tuple[str, list[str]]]

# Those that hold on any device, where the rest also inspect programs that were compiled for a CPU.
_TESTS = (
    "accelerators/test_on_the_device.py",
    "*/test_hard_cases.py",
    "*/test_corners.py",
    "contract/test_indices.py",
    "activations/test_*.py",
    "layers/test_*.py",
    "search/test_*.py",
)
_FINDS_A_GPU = "import jax, sys; sys.exit(jax.default_backend() != 'gpu')"
# Starting a process costs about as much as auditing one op, or as replaying twenty calls.
_OPS_PER_PROCESS, _CALLS_PER_PROCESS = 4, 150


def _tests() -> Checks:
    for pattern in _TESTS:
        for path in sorted((ROOT / "tests").glob(pattern)):
            name = str(path.relative_to(ROOT))
            yield name, ["-m", "pytest", "-n0", "-m", "", "--tb=short", name]


def _any_of(ops: list[str]) -> str:
    return "|".join(map(re.escape, ops))


def _audits(findings: Path) -> Checks:
    families = collections.defaultdict(lambda: collections.defaultdict(list))
    for op, record in RECORDS.items():  # An alias goes with its op, whose findings it shares.
        families[_family_of(op)][record.alias_of or op].append(op)
    for family, by_op in families.items():
        groups = list(by_op.values())
        for start in range(0, len(groups), _OPS_PER_PROCESS):
            ops = _any_of([*itertools.chain(*groups[start : start + _OPS_PER_PROCESS])])
            audit = ["-m", "jaxops.testing", ops, "--backend=gpu", f"--json={findings}"]
            yield f"audit/{family}/{groups[start][0]}", audit


def _family_of(op: str) -> str:
    return pkgutil.resolve_name(f"jaxops.{op}").__module__.split(".")[2]


def _replays(folder: Path) -> Checks:
    for cases in (folder / "calls.jsonl", folder / "calls-wide.jsonl"):
        counts = collections.Counter(json.loads(x)["op"] for x in cases.read_text().splitlines())
        shares = collections.defaultdict(list)
        for op, total in zip(counts, itertools.accumulate(counts.values()), strict=True):
            shares[total // _CALLS_PER_PROCESS].append(op)
        for ops in shares.values():
            replay = [str(folder / "replay.py"), _any_of(ops), f"--cases={cases}"]
            yield f"replay/{cases.stem}/{ops[0]}", replay


def _checks(results: Path, conformance: Path | None) -> Checks:
    yield "example", ["examples/digits_gcn.py"]
    yield from _tests()
    if conformance:
        yield from _replays(conformance.resolve())
    yield from _audits(results.resolve() / "audit.jsonl")


def _environment(cache: str) -> dict[str, str]:
    defaults = {
        "JAX_PLATFORMS": "cuda,cpu",
        "XLA_FLAGS": "",  # As users compile.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The processes share one GPU.
        "JAX_COMPILATION_CACHE_DIR": cache,  # And many small programs.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
        "OMP_NUM_THREADS": "1",
        "PYTHONUNBUFFERED": "1",
        "TQDM_DISABLE": "1",
    }
    return defaults | dict(os.environ)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.check_gpu", description=__doc__)
    parser.add_argument("results", type=Path, help="the folder to write to")
    parser.add_argument("only", nargs="?", default="", help="regular expression for check names")
    parser.add_argument("--minutes", type=float, default=120, help="stop after so many")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument(
        "--conformance",
        type=Path,
        default=os.environ.get("JAXOPS_CONFORMANCE"),
        help="the folder of Paddle's recorded answers, to replay them",
    )
    parser.add_argument("--list", action="store_true", help="only name the checks that remain")
    return parser.parse_args()


def main() -> int:
    """Run the checks that have not passed yet; fail unless all of them pass now."""
    options = _options()
    options.results.mkdir(parents=True, exist_ok=True)
    verdicts, log = options.results / "results.jsonl", options.results / "output.log"
    verdicts.touch()
    latest = {x["check"]: x["verdict"] for x in map(json.loads, verdicts.read_text().splitlines())}
    checks = {
        name: arguments
        for name, arguments in _checks(options.results, options.conformance)
        if re.search(options.only, name) and latest.get(name) != "passed"
    }
    if options.list:
        print(*checks, sep="\n")
        return 0
    # In another process, so that this one takes none of the GPU's memory.
    if subprocess.run([sys.executable, "-c", _FINDS_A_GPU]).returncode:
        sys.exit("JAX finds no GPU. Install it with `pip install 'jax[cuda13]'`.")
    deadline, writing = time.monotonic() + 60 * options.minutes, threading.Lock()

    def run(name: str) -> str:
        if (start := time.monotonic()) >= deadline:
            return "not run"
        try:
            done = subprocess.run(
                [sys.executable, *checks[name]],
                cwd=ROOT,
                env=_environment(cache),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=deadline - start,
            )
            verdict, output = "FAILED" if done.returncode else "passed", done.stdout
        except subprocess.TimeoutExpired as late:
            verdict, output = "cut short", late.stdout or b""
        seconds = round(time.monotonic() - start)
        with writing, verdicts.open("a") as lines, log.open("ab") as outputs:
            print(json.dumps({"check": name, "verdict": verdict, "seconds": seconds}), file=lines)
            outputs.write(f"\n== {name}: {verdict}\n".encode() + output)
            print(f"{verdict}: {name}, {seconds} s", flush=True)
        return verdict

    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(options.processes) as pool:
        counts = collections.Counter(pool.map(run, checks))
    print(
        ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "Nothing remains."
    )
    return 0 if counts.keys() <= {"passed"} else 1


if __name__ == "__main__":
    sys.exit(main())
