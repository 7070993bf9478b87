"""Each XLA bug shows on the versions that its workaround names, and never with the workaround."""

import functools
import inspect
import re
import sys

import jax
import jax.numpy as jnp
import jaxlib
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType
from packaging.specifiers import SpecifierSet

from jaxops._numerics import long_division, workarounds
from tests.accelerators.programs import surviving_conditionals
from tests.helpers import (
    as_users_compile,
    assert_close,
    f32,
    lowered,
    mesh_of,
    normal,
    run,
    run_python,
    spec,
    split,
)

WORKAROUNDS = {
    name: function
    for name, function in vars(workarounds).items()
    if inspect.isfunction(function)
    and function.__module__ == workarounds.__name__
    and not name.startswith(("_", "from_"))  # Helpers, and inverses of workarounds.
}


def is_needed(workaround):
    return jaxlib.__version__ in SpecifierSet(re.search("Seen in: (.*)", workaround.__doc__)[1])


def require(workaround, *, shows_fault, still_shows):
    assert not still_shows
    assert shows_fault or not is_needed(workaround)


def program(function, *args):
    return as_users_compile(function, *args).as_text()


def finishes(script):
    """Whether a script finishes. If it hangs, it must end itself through `faulthandler`."""
    result = run_python("-c", f"import faulthandler, jax, numpy as np, os\n{script}")
    assert result.returncode == 0 or "Timeout (" in result.stderr, result.stderr
    return result.returncode == 0


@pytest.mark.parametrize("name", WORKAROUNDS)
def test_has_a_link_versions_and_a_test(name):
    assert re.search(r"Upstream: https://\S+\s+Seen in: \S+\s*$", WORKAROUNDS[name].__doc__)
    assert f"test_{name}" in globals()


def test_lazy_cond():
    def survives(cond):
        return surviving_conditionals(
            lambda flag, x: cond(flag, lambda: -x[:, 0], lambda: jnp.exp(x).sum(1)),
            spec(dtype=bool),
            spec(8, 1000),
        )

    assert not survives(lax.cond)
    assert survives(workarounds.lazy_cond)


def test_force_rounding():
    def differs(finish):
        x = jnp.asarray(normal(64), "bfloat16")
        return (
            run(lambda x: finish(x + 0.37).astype(np.float32), x) != (x + 0.37).astype(np.float32)
        ).any()

    require(
        workarounds.force_rounding,
        shows_fault=differs(jnp.asarray),
        still_shows=differs(workarounds.force_rounding),
    )
    tiny = np.float16([1e-7])
    assert run(workarounds.force_rounding, tiny) == tiny


def test_block_fma():
    def differs(finish):
        return run(lambda a, b: finish(a * 1.37) - finish(b * 1.37), normal(64), normal(64)).any()

    require(
        workarounds.block_fma,
        shows_fault=differs(jnp.asarray),
        still_shows=differs(workarounds.block_fma),
    )


def test_materialised():
    def is_repeated(call):
        def readers(x):
            return x.max(1), x[::-1] > 0

        return program(lambda x: call(readers, x * 1.37), spec(64, 8)).count(" multiply(") > 1

    plain = is_repeated(lambda function, x: function(lax.optimization_barrier(x)))
    require(
        workarounds.materialised,
        shows_fault=plain,
        still_shows=is_repeated(workarounds.materialised),
    )


def test_unfused():
    def is_fused(call):
        def total(x):
            return call(jnp.sum, jnp.broadcast_to(x, (2, 1024, 300)))

        fusions = re.findall(r"(?s)\n%fused_computation.*?\n}", program(total, spec(1024, 1)))
        return any(" broadcast(" in text and " reduce(" in text for text in fusions)

    plain = is_fused(lambda function, x: function(x))
    still_shows = workarounds.FUSED_SUMS_FAIL and is_fused(workarounds.unfused)
    assert is_needed(workarounds.unfused) == workarounds.FUSED_SUMS_FAIL
    require(workarounds.unfused, shows_fault=plain, still_shows=still_shows)


def test_with_wide_padding():
    x, weight, g = normal(1, 2, 6, 6), normal(2, 2, 2, 2, seed=1), normal(1, 2, 7, 7, seed=2)
    # Tap (i, j) takes the pixel (h, w) to the result (h + 2 - i, w + 2 - j).
    beyond = np.pad(g[0], [(0, 0), (0, 1), (0, 1)])
    want = sum(
        np.einsum("mc,mhw->chw", weight[..., i, j], beyond[:, 2 - i : 8 - i, 2 - j : 8 - j])
        for i, j in np.ndindex(2, 2)
    )

    def is_wrong(pad, before):
        def gradient(x, weight, g):
            return jax.vjp(lambda x: lax.conv(pad(x), weight, (1, 1), [(before, 0)] * 2), x)[1](g)

        return not np.allclose(run(gradient, x, weight, g)[0][0], want, atol=1e-5)

    def padded(x):
        return workarounds.with_wide_padding(workarounds.with_wide_padding(x, 2, 1), 3, 1)

    shows_fault, still_shows = is_wrong(lambda x: x, 2), is_wrong(padded, 1)
    require(workarounds.with_wide_padding, shows_fault=shows_fault, still_shows=still_shows)


def test_direct_divide():
    x, y = np.full((2, 9), 3e38, np.float32), np.full((2, 1), 3e38, np.float32)
    plain, ours = (
        run(divide, x, y).min() != 1 for divide in (jnp.divide, workarounds.direct_divide)
    )
    require(workarounds.direct_divide, shows_fault=plain, still_shows=ours)


def test_exact_divide():
    def is_corrected(platform):
        return "bitcast" in lowered(workarounds.exact_divide, spec(3), spec(3), platform=platform)

    assert list(map(is_corrected, ["cpu", "cuda", "tpu"])) == [False, True, True]


@pytest.mark.parametrize("ulps_off", [-30, -2, 0, 1, 30])
def test_an_inaccurate_division_is_corrected(ulps_off):
    def sloppy(x, y):
        return lax.bitcast_convert_type((x / y).view(np.int32) + ulps_off, np.float32)

    rng = np.random.default_rng(0)
    x, y = f32(rng.standard_normal((2, 50_000)) * 10 ** rng.uniform(-15, 15, (2, 50_000)))
    whole = f32(rng.integers(1, 4000, (2, 50_000)))
    x, y = np.hstack([[x, y], [y, y], [whole.prod(0), whole[0]], [np.nextafter(y, 0), y]])
    assert np.array_equal(
        run(functools.partial(long_division.correctly_rounded, sloppy), x, y), x / y
    )


def test_the_correction_leaves_special_values_alone():
    x, y = np.meshgrid(*[f32([0, -0.0, 1, -3, 3e38, 2e-38, np.inf, -np.inf, np.nan])] * 2)
    corrected = run(functools.partial(long_division.correctly_rounded, jnp.divide), x, y)
    np.testing.assert_array_equal(corrected, run(jnp.divide, x, y))


def test_stable_divide():
    def is_wrong(divide):
        return not np.allclose(run(jax.grad(lambda t: divide(1e25, 1e25 * t)), f32(2)), -0.25)

    plain, ours = is_wrong(lax.div), is_wrong(workarounds.stable_divide)
    require(workarounds.stable_divide, shows_fault=plain, still_shows=ours)


def test_negative_quotient():
    tiny = f32(1e-30)
    plain = run(lambda a, b: -(a / b / b), tiny, tiny)
    ours = run(lambda a, b: workarounds.negative_quotient(a / b, b), tiny, tiny)
    require(workarounds.negative_quotient, shows_fault=np.isinf(plain), still_shows=np.isinf(ours))


def test_restoring_nan():
    x = np.where(np.arange(10_000) == 1, np.nan, 0).astype(np.float32)
    plain = run(jnp.max, x)
    ours = run(lambda x: workarounds.restoring_nan(x.max(keepdims=True), x, (0,)), x)
    require(
        workarounds.restoring_nan, shows_fault=not np.isnan(plain), still_shows=not np.isnan(ours)
    )


def test_keeping_nan():
    x = np.full(2**15, np.nan, np.float32)
    plain = run(lambda x: jnp.maximum(x, 0).sum(), x)
    ours = run(lambda x: workarounds.keeping_nan(jnp.maximum(x, 0), x).sum(), x)
    require(
        workarounds.keeping_nan, shows_fault=not np.isnan(plain), still_shows=not np.isnan(ours)
    )


def test_extreme_across():
    def loses_nan(largest):
        sharded = jax.shard_map(
            largest, mesh=mesh_of(AxisType.Auto), in_specs=jax.P("d"), out_specs=jax.P()
        )
        return not np.isnan(jax.jit(sharded)(f32([1, 2, np.nan, 9])))

    require(
        workarounds.extreme_across,
        shows_fault=loses_nan(lambda x: lax.pmax(x, "d")),
        still_shows=loses_nan(lambda x: workarounds.extreme_across(x, "max", ("d",))),
    )


def test_row_major_fft():
    def fails(fft):
        x = normal(4, 3, 5, dtype=np.complex64)

        @jax.jit
        def twice(x):
            return fft(fft(x.mT, lax.FftType.IFFT, (3,)) * 2, lax.FftType.IFFT, (3,)).mT

        try:
            y = np.asarray(twice(split(mesh_of(AxisType.Auto), x)))
        except jax.errors.JaxRuntimeError:
            return True
        return not np.allclose(y, np.fft.ifft(np.fft.ifft(x, axis=1) * 2, axis=1), atol=1e-5)

    require(
        workarounds.row_major_fft,
        shows_fault=fails(lax.fft),
        still_shows=fails(workarounds.row_major_fft),
    )


@pytest.mark.exhaustive
def test_unsplit_fft():
    def aborts(transform):
        script = f"""
import jax, numpy as np
from jaxops._numerics.workarounds import unsplit_fft
jax.config.update("jax_num_cpu_devices", 4)
mesh = jax.make_mesh((4,), ("d",), (jax.sharding.AxisType.Auto,))
x = np.arange(48.0).reshape(2, 3, 8) * (1 + 2j)
placed = jax.device_put(x, jax.NamedSharding(mesh, jax.P(None, None, "d")))
np.testing.assert_allclose(jax.jit(lambda x: {transform})(placed), np.fft.fft(x), atol=1e-4)
"""
        return run_python("-c", script).returncode != 0

    require(
        workarounds.unsplit_fft,
        shows_fault=aborts("jax.numpy.fft.fft(x)"),
        still_shows=aborts("unsplit_fft(x, (8,))"),
    )


def test_ordered_bits():
    def scatter(x, values):
        return x.at[np.zeros(4, int)].max(values)

    def ours(x, values):
        bits = scatter(*(workarounds.ordered_bits(a, "max") for a in (x, values)))
        return workarounds.from_ordered_bits(bits, x.dtype)

    def loses_nan(function):
        values = split(mesh_of(AxisType.Auto), f32([1, 2, np.nan, 9]))
        return not np.isnan(jax.jit(function)(f32([0]), values))

    require(workarounds.ordered_bits, shows_fault=loses_nan(scatter), still_shows=loses_nan(ours))
    assert ours(f32([-np.inf, -7]), f32([-3, -2, -np.inf, -2.5])).tolist() == [-2, -7]


def test_top_k_keys():
    def misranks(keys):
        return run(lambda x: lax.top_k(keys(x), 1)[1], f32([np.inf, -np.nan, 3])) != 1

    require(
        workarounds.top_k_keys,
        shows_fault=misranks(jnp.asarray),
        still_shows=misranks(workarounds.top_k_keys),
    )
    limits = np.finfo(np.float32)
    ascending = f32([-np.inf, limits.min, -1, 0, 1, 1 + limits.eps, limits.max, np.inf, np.nan])
    assert (np.diff(np.float64(run(workarounds.top_k_keys, ascending))) > 0).all()


def test_block_constant_folding():
    def is_folded(hide):
        def counts(x):
            return x * jnp.zeros(7).at[hide(jnp.asarray(np.arange(1000) % 7))].add(1)

        return not re.search(r"(scatter|while)\(", program(counts, spec(7)))

    require(
        workarounds.block_constant_folding,
        shows_fault=is_folded(jnp.asarray),
        still_shows=is_folded(workarounds.block_constant_folding),
    )


def is_reduced_by_ynnpack(function, x):
    text = program(function, x)
    return "__ynn_fusion" in text and " reduce(" in text


def test_sum_by_product():
    ours, x = functools.partial(workarounds.sum_by_product, axis=0), normal(16, 7680)
    assert_close(run(ours, x), x.astype(float).sum(0), atol=1e-5)
    plain = is_reduced_by_ynnpack(lambda x: x.sum(0), x)
    require(
        workarounds.sum_by_product, shows_fault=plain, still_shows=is_reduced_by_ynnpack(ours, x)
    )


def test_sum_of_slices():
    ours, x = (
        functools.partial(workarounds.sum_of_slices, kept=(1, 64, 1, 64)),
        normal(2, 64, 3, 64),
    )
    assert_close(run(ours, x), x.astype(float).sum((0, 2), keepdims=True), atol=1e-5)
    plain = is_reduced_by_ynnpack(lambda x: x.sum((0, 2)), x)
    require(
        workarounds.sum_of_slices, shows_fault=plain, still_shows=is_reduced_by_ynnpack(ours, x)
    )


def test_loop_buffer():
    def converts_all(zeros):
        def write(i, rows):
            return lax.dynamic_update_slice(rows, jnp.full(10, i, rows.dtype), (10 * i,))

        text = program(lambda: lax.fori_loop(0, 100, write, zeros((1000,), jnp.dtype("bfloat16"))))
        return re.search(r"f32\[1000\]\S* convert\(", text)

    require(
        workarounds.loop_buffer,
        shows_fault=converts_all(jnp.zeros),
        still_shows=converts_all(workarounds.loop_buffer),
    )


@pytest.mark.exhaustive
@pytest.mark.skipif(not is_needed(workarounds.lapack_batch_limit), reason="not seen in this jaxlib")
@pytest.mark.skipif(sys.platform != "linux", reason="needs a pool of two threads")
def test_lapack_batch_limit():
    """`tests/linalg/test_real_sizes.py` shows that jaxops does not hang."""
    assert not finishes("""
os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
batches = jax.device_put([np.ones((20_000, 16, 16), np.float32)] * 8)
solve = jax.jit(lambda batches: [jax.lax.linalg.triangular_solve(a + 1, a * 2) for a in batches])
for _ in range(100):
    faulthandler.dump_traceback_later(10, exit=True)
    jax.block_until_ready(solve(batches))
""")
