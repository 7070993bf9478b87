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
from typing import NamedTuple

from jaxops.testing._records import RECORDS

ROOT = Path(__file__).parents[1]

# Patterns in `tests/`, in the order in which they run.
_FIRST_TESTS = ("accelerators/test_on_the_device.py", "models/test_fixtures.py")
_HARD_TESTS = (
    "accelerators/test_blocks.py",
    "accelerators/test_loops.py",
    "contract/test_indices.py",
    "contract/test_long_scatters.py",
    "*/test_hard_cases.py",
    "*/test_corners.py",
)
# Folders and files that test nothing on the device, or only the kernels.
_NOT_ON_THE_DEVICE = {"accelerators", "audit", "core", "native", "numerics", "test_kernels.py"}
# A GPU multiplies float32 with three digits by default, and Paddle's and NumPy's answers have more.
_FULL_PRECISION = {"JAX_DEFAULT_MATMUL_PRECISION": "highest"}
# Starting a process costs about as much as auditing one op, or as replaying twenty calls.
_OPS_PER_PROCESS, _CALLS_PER_PROCESS = 4, 150
# In this call of max_unpool2d, Paddle gives the gradient to each duplicate index, which is not the
# derivative. Only its value is replayed.
_SEED_OF_A_WRONG_GRADIENT = 172526758


class Check(NamedTuple):
    """One process: its name, the arguments of Python, and its own environment variables."""

    name: str
    arguments: list[str]
    variables: dict[str, str]


def _tests(*patterns: str) -> Iterator[Check]:
    pytest = ["-m", "pytest", "-n0", "-m", "", "--tb=short", "-p", "tests.accelerators.any_device"]
    for pattern in patterns:
        for path in sorted((ROOT / "tests").glob(pattern)):
            name = str(path.relative_to(ROOT))
            # These show that the ops which promise full precision ask for it themselves.
            variables = {} if path.parent.name == "accelerators" else _FULL_PRECISION
            yield Check(name, [*pytest, name], variables)


def _other_tests() -> Iterator[Check]:
    taken = {check.name for check in _tests(*_FIRST_TESTS, *_HARD_TESTS)}
    for check in _tests("*/test_*.py"):
        if check.name not in taken and _NOT_ON_THE_DEVICE.isdisjoint(Path(check.name).parts):
            yield check


def _any_of(ops: list[str]) -> str:
    return "|".join(map(re.escape, ops))


def _audits(findings: Path, backend: str) -> Iterator[Check]:
    families = collections.defaultdict(lambda: collections.defaultdict(list))
    for op, record in RECORDS.items():  # An alias goes with its op, whose findings it shares.
        families[_family_of(op)][record.alias_of or op].append(op)
    for family, by_op in families.items():
        groups = list(by_op.values())
        for start in range(0, len(groups), _OPS_PER_PROCESS):
            ops = _any_of([*itertools.chain(*groups[start : start + _OPS_PER_PROCESS])])
            audit = ["-m", "jaxops.testing", ops, f"--backend={backend}", f"--json={findings}"]
            yield Check(f"audit/{family}/{groups[start][0]}", audit, {})


def _family_of(op: str) -> str:
    return pkgutil.resolve_name(f"jaxops.{op}").__module__.split(".")[2]


def _replays(folder: Path, results: Path) -> Iterator[Check]:
    for name in ("calls-more.jsonl", "calls.jsonl", "calls-wide.jsonl"):
        calls = _read_lines(folder / name)
        for call in calls:
            if call["seed"] == _SEED_OF_A_WRONG_GRADIENT:
                del call["grads"]
        cases = results / name
        cases.write_text("".join(json.dumps(call) + "\n" for call in calls))
        counts = collections.Counter(call["op"] for call in calls)
        shares = collections.defaultdict(list)
        for op, total in zip(counts, itertools.accumulate(counts.values()), strict=True):
            shares[total // _CALLS_PER_PROCESS].append(op)
        for ops in shares.values():
            replay = [str(folder / "replay.py"), _any_of(ops), f"--cases={cases}"]
            yield Check(f"replay/{cases.stem}/{ops[0]}", replay, _FULL_PRECISION)


def _models(folder: Path) -> Iterator[Check]:
    variables = _FULL_PRECISION | {"JAX_ENABLE_X64": "0"}  # As users run them.
    for model in _read_lines(folder / "models.jsonl"):
        replay = [str(folder / "replay_models.py"), re.escape(model["name"])]
        yield Check(f"model/{model['name']}", replay, variables)


def _read_lines(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text().splitlines()]


def _in_turns(*kinds: Iterator[Check]) -> Iterator[Check]:
    """One of each kind in turn, so that a run that is cut short has seen some of each."""
    return filter(None, itertools.chain(*itertools.zip_longest(*kinds)))


def _checks(results: Path, conformance: Path | None, backend: str) -> Iterator[Check]:
    yield from _tests(*_FIRST_TESTS)
    yield Check("example", ["examples/digits_gcn.py"], {})
    yield from _tests(*_HARD_TESTS)
    if conformance:
        yield from _in_turns(_models(conformance / "models"), _replays(conformance, results))
    yield from _in_turns(_audits(results / "audit.jsonl", backend), _other_tests())


def _environment(cache: str, backend: str) -> dict[str, str]:
    defaults = {
        "XLA_FLAGS": "",  # As users compile.
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The processes share one GPU.
        "JAX_COMPILATION_CACHE_DIR": cache,  # And many small programs.
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_TRACEBACK_IN_LOCATIONS_LIMIT": "0",
        "OMP_NUM_THREADS": "1",
        "PYTHONUNBUFFERED": "1",
        "TQDM_DISABLE": "1",
    }
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    required = {
        "JAX_PLATFORMS": "cuda,cpu" if backend == "gpu" else "cpu",
        "PYTHONPATH": os.pathsep.join(paths),  # Every check is of this clone.
    }
    return defaults | dict(os.environ) | required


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
    parser.add_argument(
        "--backend", choices=["gpu", "cpu"], default="gpu", help="cpu, to try this command out"
    )
    parser.add_argument("--list", action="store_true", help="only name the checks that remain")
    return parser.parse_args()


def main() -> int:
    """Run the checks that have not passed yet; fail unless all of them pass now."""
    options = _options()
    results, backend = options.results.resolve(), options.backend
    results.mkdir(parents=True, exist_ok=True)
    verdicts, log = results / "results.jsonl", results / "output.log"
    verdicts.touch()
    latest = {x["check"]: x["verdict"] for x in _read_lines(verdicts) if x["backend"] == backend}
    every = _checks(results, options.conformance and options.conformance.resolve(), backend)
    chosen = [check for check in every if re.search(options.only, check.name)]
    if not chosen:
        sys.exit(f"No check matches {options.only!r}. `--list` names them.")
    if not options.conformance:
        print("Without --conformance, no recorded call or model is replayed.", file=sys.stderr)
    checks = [check for check in chosen if latest.get(check.name) != "passed"]
    if options.list:
        print(*(check.name for check in checks), sep="\n")
        return 0
    # In another process, so that this one takes none of the GPU's memory.
    finds_a_gpu = "import jax, sys; sys.exit(jax.default_backend() != 'gpu')"
    if backend == "gpu" and subprocess.run([sys.executable, "-c", finds_a_gpu]).returncode:
        sys.exit("JAX finds no GPU. Install it with `pip install 'jax[cuda13]'`.")
    deadline, writing = time.monotonic() + 60 * options.minutes, threading.Lock()

    def run(check: Check) -> str:
        if (start := time.monotonic()) >= deadline:
            return "not run"
        try:
            done = subprocess.run(
                [sys.executable, *check.arguments],
                cwd=ROOT,
                env=_environment(cache, backend) | check.variables,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                timeout=deadline - start,
            )
            verdict, output = "FAILED" if done.returncode else "passed", done.stdout
        except subprocess.TimeoutExpired as late:
            verdict, output = "cut short", late.stdout or b""
        name, seconds = check.name, round(time.monotonic() - start)
        line = {"check": name, "backend": backend, "verdict": verdict, "seconds": seconds}
        with writing, verdicts.open("a") as lines, log.open("ab") as outputs:
            print(json.dumps(line), file=lines)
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
