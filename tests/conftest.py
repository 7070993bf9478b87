import gc
import itertools
import os

# The suite compiles thousands of tiny programs, so LLVM's optimiser would be most of its time.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_optimization_level=0 --xla_llvm_disable_expensive_passes=true"
)

import hypothesis
import jax
import pytest

from jaxops._core import staging
from jaxops._kernels.distance import tiles
from jaxops._kernels.graph import edges, prefetch, sorted_edges
from jaxops._kernels.linalg import batching, lu

jax.config.update("jax_num_cpu_devices", 4)
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_traceback_in_locations_limit", 0)  # Slow to record under pytest's stack.

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Spares every later collection a walk over all imported modules.


_tests_run = itertools.count(1)


@pytest.fixture(autouse=True)
def _release_programs():
    """Live programs hold memory maps, of which a process may have only so many."""
    yield
    if next(_tests_run) % 12 == 0:
        jax.clear_caches()


@pytest.fixture
def short_loops(monkeypatch):
    """Make small inputs take the CPU loops that large ones take, over several uneven steps."""
    monkeypatch.setattr(edges, "CHUNK_ELEMENTS", 3 * 16)
    monkeypatch.setattr(prefetch, "MIN_TABLE_BYTES", 0)
    monkeypatch.setattr(tiles, "SMALL_PROBLEM", 0)
    monkeypatch.setattr(tiles, "CPU_TILE", 4)
    monkeypatch.setattr(batching, "INLINE_LAPACK_WORK", 3 * 5**3)
    monkeypatch.setattr(lu, "MIN_BLOCK", 2)
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.fixture
def always_sort(monkeypatch):
    """Make the plain graph functions sort a few edges, as they do many."""
    for threshold in ("MIN_WIDTH", "MIN_ELEMENTS", "MIN_MEAN_DEGREE"):
        monkeypatch.setattr(sorted_edges, threshold, 0)
    jax.clear_caches()
    yield
    jax.clear_caches()


@pytest.fixture(params=["cpu", "accelerator"])
def platform_path(request, short_loops, monkeypatch):
    """Run, on this machine, the path that each kind of platform gets for large inputs."""
    monkeypatch.setattr(staging, "by_platform", lambda **paths: paths[request.param]())
