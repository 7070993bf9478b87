"""Calling kernels: malformed calls, damaged graphs, threads and dtypes."""

import concurrent.futures

import jax
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg
from jaxops._native import library
from jaxops._native.calls import call
from tests.helpers import f32, needs_kernels, normal, run_python, spec, with_gradients

pytestmark = needs_kernels
POINTS = normal(1, 3, 2)


@pytest.mark.parametrize(
    ("result", "arrays", "p", "message"),
    [
        (spec(1, 3, 4), [POINTS, POINTS], 2, r"float32\[1,3,3\], got float32\[1,3,4\]"),
        (spec(1, 3, 3), [POINTS, POINTS.astype(np.int32)], 2, r"float32\[1,3,2\], got int32"),
        (spec(1, 3, 3, dtype=np.float16), [POINTS, POINTS], 2, "float32 or float64"),
        (spec(1, 3, 3), [POINTS], 2, "more inputs"),
        (spec(1, 3, 3), [POINTS, POINTS], 3, "a p of 1 or 2"),
        (spec(1, 3, 3), [POINTS, POINTS], "2", "an int for the option p"),
    ],
)
def test_a_malformed_call_is_an_error(result, arrays, p, message):
    options = {"pairs": "all", "p": p, "squared": False}
    with pytest.raises(jax.errors.JaxRuntimeError, match=f"jaxops_distances: expected {message}"):
        jax.jit(lambda *a: call("distances", result, *a, **options))(*arrays).item(0)


def test_a_graph_whose_arrays_were_changed_is_refused():
    graph = geometric.make_graph([0, 1, 2], [1, 2, 0], 3)
    damaged = jax.tree.map(lambda leaf: leaf * 1000, graph)
    with pytest.raises(jax.errors.JaxRuntimeError, match="offsets that rise"):
        damaged.send_u_recv(normal(3, 32)).block_until_ready()


def test_scratch_memory_is_counted():
    points = normal(300, 64)
    library.take_scratch_peak()
    jaxops.cdist(points, points).block_until_ready()
    assert 10_000 < library.take_scratch_peak() < 1_000_000
    assert library.take_scratch_peak() == 0


@jax.jit
def every_family(x, weights, src, dst, matrices):
    """Ops of several families, large enough that each kernel uses several threads."""
    return (
        with_gradients(lambda x, y: geometric.send_ue_recv(x, y, src, dst, "mul"))(x, weights),
        geometric.segment_softmax(weights, dst, num_segments=len(x)),
        with_gradients(jaxops.cdist)(x, x[::-1]),
        linalg.inv(matrices),
    )


def arguments():
    src, dst = np.int32(700 * np.random.default_rng(0).random((2, 60_000)) ** 4)
    matrices = normal(3000, 5, 5) + f32(6 * np.eye(5))
    return normal(700, 40), normal(60_000, 1), src, dst, matrices


def digest():
    return [np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(every_family(*arguments()))]


def test_many_python_threads_at_once():
    alone = digest()
    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        for future in [pool.submit(digest) for _ in range(32)]:
            assert future.result(timeout=120) == alone


@pytest.mark.exhaustive
def test_results_are_bitwise_equal_on_one_core_and_on_many():
    script = """
import hashlib, os, sys
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:int(sys.argv[1])])
from tests.native import test_calls
test_calls.test_many_python_threads_at_once()
print(hashlib.sha1(b"".join(test_calls.digest())).hexdigest())
"""
    one, many = (run_python("-c", script, cores) for cores in (1, 64))
    assert (one.returncode, many.returncode) == (0, 0), one.stderr + many.stderr
    assert one.stdout == many.stdout


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "bfloat16", "float64"])
def test_a_kernel_takes_each_dtype(dtype):
    table = (np.arange(12).reshape(1, 4, 3) - 5).astype(jax.numpy.dtype(dtype))
    with jax.enable_x64(True):
        arrays = table, np.int32([[3, 9]]), np.asarray(7, table.dtype)
        rows = call("gather_rows", spec(1, 2, 3, dtype=table.dtype), *arrays, items=1, width=3)
        assert (rows.dtype, rows.tolist()) == (table.dtype, [[[4, 5, 6], [7, 7, 7]]])
