"""How fast this machine reads memory, and how much a graph workload must read and write."""

import concurrent.futures
import functools
import os
import timeit

import numpy as np

from benchmarks.workloads import Workload


@functools.cache
def streaming_rate(size: int) -> float:
    """Gigabytes a second with which all cores together read an array of `size` bytes in order."""
    cores, repeats = os.cpu_count() or 1, max(2**30 // size, 1)
    array = np.ones(size // 4, np.float32)

    def read(part: np.ndarray) -> None:
        for _ in range(repeats):
            part.max()

    with concurrent.futures.ThreadPoolExecutor(cores) as pool:
        parts = np.array_split(array, cores)
        seconds = min(timeit.repeat(lambda: list(pool.map(read, parts)), number=1, repeat=5))
    return size * repeats / seconds / 1e9


def traffic(workload: Workload) -> dict[str, float]:
    """The least that the workload moves, and the streaming rate for a table of its nodes' size."""
    (x, *weights), (sources, _) = workload.inputs(np.random.default_rng(0))
    # A row and an index per edge and pass, both node results, and the weights in, twice, and out.
    moved = workload.rows_per_edge * len(sources) * (x[0].nbytes + 4) + 2 * x.nbytes
    moved += 3 * sum(w.nbytes for w in weights)
    return {"gigabytes": moved / 1e9, "streaming": round(streaming_rate(x.nbytes), 1)}
