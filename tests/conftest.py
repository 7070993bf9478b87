"""The settings of every test run, the sampling of cases, and the shared fixtures."""

import collections
import gc
import hashlib
import os

from tests.compiler import QUICK_FLAGS

os.environ.setdefault("XLA_FLAGS", QUICK_FLAGS)
os.environ.setdefault("JAX_PLATFORMS", "cpu")  # Also where there is a GPU.

import hypothesis
import jax
import pytest

import jaxops
from jaxops._core import dispatch, steps
from jaxops._numerics import workarounds
from jaxops._ops.distances.xla import differences, tiles
from jaxops._ops.geometric import xla
from jaxops._ops.geometric.custom import messages
from jaxops._ops.layers import attention_xla
from jaxops._ops.linalg.xla import factors
from jaxops._ops.spatial import gradient
from jaxops._ops.spatial.xla import pruning, ranking, within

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


def _sampling_order(item):
    """A hash, since taking every fourth case could take only those of one implementation."""
    return hashlib.sha256(item.nodeid.encode()).digest()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of each sampled test, leave three cases in four to the exhaustive run."""
    cases = collections.defaultdict(list)
    for item in items:
        if item.get_closest_marker("sampled") and not item.get_closest_marker("exhaustive"):
            cases[item.path, item.originalname].append(item)
    for own in cases.values():
        for item in sorted(own, key=_sampling_order)[max(len(own) // 4, 1) :]:
            item.add_marker(pytest.mark.exhaustive)


def pytest_collection_finish():
    # Tracing makes many small objects, and walking over them would take a tenth of the time.
    gc.freeze()
    gc.set_threshold(100_000, 20, 20)


_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, *_, **__: event.endswith("backend_compile_duration") and _compiled.append(event)
)


@pytest.fixture(autouse=True)
def _release_programs():
    """Live programs hold memory maps, of which a process may have only so many."""
    yield
    if len(_compiled) > 300:
        jax.clear_caches()
        _compiled.clear()


@pytest.fixture
def compilations():
    """Gives how many programs have been compiled since the test began."""
    start = len(_compiled)
    return lambda: len(_compiled) - start


# A module, some of its constants, and a value so small that a tiny input takes several steps.
SHORT_LOOPS = [
    (xla, "CHUNK_ELEMENTS BLOCK_ELEMENTS", 3 * 16),
    (tiles, "CACHE_SIDE BLOCK_SIDE", 4),
    (differences, "BLOCK_ELEMENTS", 16 * 4 * 4),
    (workarounds, "INLINE_LAPACK_WORK", 3 * 4**3),
    (factors, "MIN_BLOCK", 2),
    (messages, "AT_ONCE_ELEMENTS", 0),
    (messages, "CHUNK_ELEMENTS", 7 * 4),
    (messages, "MIN_CHUNK_EDGES", 7),
    (ranking, "TILE BLOCK", (7, 9)),
    (within, "TILE BLOCK", 37),
    (pruning, "TILE TILE_FOR_ONE BLOCK", (4, 2, 100)),
    (gradient, "TILE_ELEMENTS BLOCK_ELEMENTS", 50),
    (attention_xla, "IN_CACHE ON_DEVICE FEW_SCORES", 0),
    (attention_xla, "MIN_QUERIES", 3),
]
_short_loops = jax.make_user_context(False)


@pytest.fixture
def implementation(request, monkeypatch):
    """Run small inputs through the named implementation, over several uneven steps of its loops.

    `_short_loops` is part of jit's cache key, so no other test meets such a program.
    """
    if jax.default_backend() != "cpu" and request.param.endswith(
        ("native", "tiles", "chunks", "windows")
    ):
        pytest.skip("this implementation is for CPUs")
    for module, names, value in SHORT_LOOPS:
        for name in names.split():
            monkeypatch.setattr(module, name, value)
    taken = set()

    def noting(*args):
        chosen = dispatch.choose(*args)
        taken.add(chosen.name)
        return chosen

    monkeypatch.setattr(steps, "choose", noting)
    with dispatch.prefer(request.param), _short_loops(True):
        yield request.param
    assert request.param in taken, "the test never reached the implementation that it names"


@pytest.fixture
def dropping():
    """What is out of range is dropped, and a list that overflows keeps its first edges."""
    with jaxops.check_indices(False):
        yield


@pytest.fixture(params=["auto", pytest.param("xla", marks=pytest.mark.exhaustive)])
def either_choice(request):
    """Run a test as users get it and, in the exhaustive run, without the kernels."""
    with dispatch.prefer(request.param):
        yield
