"""When each library's process loads a workload, and when it is timed."""

import collections
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from benchmarks import whole_models
from benchmarks.bandwidth import traffic
from benchmarks.peak import gigaflops, peak_rate
from benchmarks.rows import Row
from benchmarks.worker import Worker
from benchmarks.workloads import Workload

_TURN_S, _GPU_ROUND_S = 0.15, 0.03
_MOST_MS_PER_ROUND = 1500  # A slower library gets fewer turns.
_SETTLE_S = 0.05  # Lets the previous library's threads stop spinning.
# Each process holds about a gigabyte of a GPU's memory, besides what its workload needs.
_PROCESSES_PER_CORE = 2
_GPU_SETTINGS = {
    "JAX_PLATFORMS": "cuda",
    "JAX_DEFAULT_MATMUL_PRECISION": "highest",  # As PyTorch multiplies.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    "OMP_NUM_THREADS": "1",
}


def _finished(workload: Workload, loaded: Row, times: dict[str, list[float]]) -> Row:
    """The row, with each library's median and whether its results agree with ours."""
    ours = [x.astype(float) for x in loaded["jaxops"].get("samples", [])]
    row = {"title": workload.title, **loaded}
    for library, measured in times.items():
        pairs = zip(ours, row[library].pop("samples"), strict=False)
        agrees = all(
            np.linalg.norm(a - b) <= workload.tolerance * np.linalg.norm(a) for a, b in pairs
        )
        facts = {**row[library], "ms": statistics.median(measured)}
        row[library] = {**{key: round(value, 3) for key, value in facts.items()}, "agrees": agrees}
    if workload.rows_per_edge:
        row["traffic"] = traffic(workload)
    if os.environ["JAX_PLATFORMS"] == "cpu" and (work := gigaflops(workload)):
        row["arithmetic"] = {"gigaflops": work, "peak": peak_rate()}
    return row


def in_turns(workloads: list[Workload], libraries: list[str], rounds: int) -> Iterator[Row]:
    """On a CPU the libraries take turns, so that a slow spell of the machine falls on all."""
    os.environ["JAX_PLATFORMS"] = "cpu"
    workers = {library: Worker(library, "cpu", "spawn") for library in libraries}
    for workload in workloads:
        row: Row = {}
        times: dict[str, list[float]] = {}
        for turn in range(rounds + 1):  # The first turn only loads the workload.
            for library in [x for x in workers if x in (times if turn else workload.libraries)]:
                try:
                    if turn == 0 and (loaded := workers[library].ask("load", workload.title)):
                        row[library], times[library] = loaded, []
                    elif turn and sum(times[library]) < _MOST_MS_PER_ROUND * rounds:
                        time.sleep(_SETTLE_S)
                        times[library] += workers[library].ask("measure", _TURN_S)
                except RuntimeError as failure:
                    row[library] = {"error": str(failure)}
                    times.pop(library, None)
        yield _finished(workload, row, times)
    for worker in workers.values():
        worker.stop()


def in_waves(workloads: list[Workload], libraries: list[str], rounds: int) -> Iterator[Row]:
    """On a GPU most of the time goes into compiling, so many processes load at once.

    Then each is timed while the others wait. Workloads are dealt out, to spread the large ones.
    """
    os.environ.update(_GPU_SETTINGS)
    multiprocessing.set_forkserver_preload(["benchmarks.jax_steps", "benchmarks.torch_steps"])
    workloads = _with_files(workloads)
    jobs = [[(x, name) for name in libraries if name in x.libraries] for x in workloads]
    waves = -(-sum(map(len, jobs)) // (_PROCESSES_PER_CORE * (os.cpu_count() or 1)))
    for first in range(waves):
        wave = [job for row in jobs[first::waves] for job in row]
        rows: dict[str, Row] = collections.defaultdict(dict)
        for (workload, library), result in zip(wave, _wave(wave, rounds), strict=True):
            if "error" in result:  # The others may have left it too little memory.
                (result,) = _wave([(workload, library)], rounds)
            rows[workload.title][library] = result
        for workload in workloads[first::waves]:
            row = rows[workload.title]
            times = {name: result.pop("times") for name, result in row.items() if "times" in result}
            yield _finished(workload, row, times)


def _with_files(workloads: list[Workload]) -> list[Workload]:
    """Write the models' files before many processes want them, and drop a model that has none."""
    missing = []
    for name in dict.fromkeys(filter(None, (whole_models.model_of(x.op) for x in workloads))):
        try:
            whole_models.saved(name, whole_models.shape_on_gpu(name)[0])
        except subprocess.CalledProcessError:
            missing.append(name)
    if missing:
        print(
            f"Without files, and so not run: {', '.join(missing)}. Write them where Paddle is"
            " installed, with `python -m benchmarks.whole_models`, and copy build/models here.",
            file=sys.stderr,
        )
    return [x for x in workloads if whole_models.model_of(x.op) not in missing]


def _wave(jobs: list[tuple[Workload, str]], rounds: int) -> list[Row]:
    """Load all the jobs at once, each in a process of its own, and time them one by one."""
    workers = [Worker(library, "cuda", "forkserver") for _, library in jobs]

    def load(worker: Worker, workload: Workload) -> Row:
        try:
            return worker.ask("load", workload.title) or {"error": "not implemented"}
        except RuntimeError as failure:
            return {"error": str(failure)}

    with ThreadPoolExecutor(len(jobs)) as pool:
        results = list(pool.map(load, workers, (workload for workload, _ in jobs)))
    for worker, result in zip(workers, results, strict=True):
        result.pop("compile_s", None)  # It means little, since many compiled at once.
        try:
            if "error" not in result:
                result["times"] = worker.ask("measure", rounds * _GPU_ROUND_S)
                worker.ask("release", None)
        except RuntimeError as failure:
            result.clear()
            result["error"] = str(failure)
    for worker in workers:  # Only now, since ending a process can stall the GPU.
        worker.stop()
    return results
