"""How fast this machine can multiply, and how much a convolution or attention must."""

import functools
import math
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.networks import CHANNELS_LAST, CONVOLUTIONS
from benchmarks.workloads import Workload


@functools.cache
def peak_rate() -> float:
    """GFLOP/s of all cores together: the best of three runs of `peak.cc` on each."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "peak"), Path(__file__).with_suffix(".cc")
        options = ["-std=c++17", "-O2", "-march=native", "-ffp-contract=fast"]
        subprocess.run([os.environ.get("CXX", "c++"), *options, source, "-o", program], check=True)

        def together() -> float:
            cores = range(os.cpu_count() or 1)
            runs = [subprocess.Popen([program], stdout=subprocess.PIPE) for _ in cores]
            return sum(float(run.communicate()[0]) for run in runs)

        return max(together() for _ in range(3))


def gigaflops(workload: Workload) -> float | None:
    """For the result and both gradients, without what is computed twice; or None for other ops."""
    if layer := CONVOLUTIONS.get(workload.op.removesuffix(CHANNELS_LAST)):
        (batch, _, *sizes), weight, _ = layer.inputs
        windows = math.prod(sizes) // (1 if layer.is_transposed else layer.stride**layer.rank)
        return 6e-9 * batch * windows * math.prod(weight)
    if workload.op in ("full_attention", "causal_attention"):
        queries = workload.inputs(np.random.default_rng(0))[0][0]
        share = 1 if workload.op == "full_attention" else 1 / 2
        return 12e-9 * share * queries.size * queries.shape[1]
    return None
