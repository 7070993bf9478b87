"""What the tests share: inputs, comparisons, meshes, and ways to inspect a compiled program."""

import collections
import importlib
import os
import pkgutil
import re
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import NamedSharding

import jaxops
from jaxops._core.records import Record
from jaxops._native import library
from jaxops.testing._derivatives import check_finite_differences
from jaxops.testing._probe import exact, inexact, with_inexact
from jaxops.testing._suite import checks_of, probe_of
from tests.compiler import USERS_OPTIONS

ROOT = Path(__file__).parents[1]
DEVICES = 4
inf, nan = np.inf, np.nan
PUBLIC_MODULES = [jaxops] + [
    importlib.import_module(module.name)
    for module in pkgutil.walk_packages(jaxops.__path__, "jaxops.")
    if "._" not in module.name
]


def f32(values):
    return np.array(values, np.float32)


def spec(*shape, dtype=np.float32):
    """An argument that is only lowered, and so takes no memory at any size."""
    return jax.ShapeDtypeStruct(shape, dtype)


def assert_close(got, want, rtol=1e-5, atol=0.0):
    """Compare in double precision. The shapes must be equal, and not merely broadcast."""
    got, want = exact(np.asarray(got)), exact(np.asarray(want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)


def grad_of_sum(function, *args, argnums=0):
    """The compiled gradient of the sum of the result's real part."""

    def total(*args):
        return jnp.real(function(*args)).astype(jnp.float32).sum()

    return jax.jit(jax.grad(total, argnums))(*jax.tree.map(jnp.asarray, args))


def normal(*shape, seed=0, dtype=np.float32):
    rng = np.random.default_rng(seed)
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def run_checks(function, reference, call, *names):
    """Run some of the audit's checks on one call, or the cheaper "gradient_float64"."""
    record = Record("op", reference, call, [], [], adapter=function)
    probe = probe_of(record, call)
    checks = {
        **checks_of(record, probe),
        "gradient_float64": lambda: check_finite_differences(probe),
    }
    for name in names:
        checks[name]()


def run_python(*args, timeout=240):
    """Run a fresh interpreter with JAX's defaults, optimiser included."""
    env = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    command = [sys.executable, *map(str, args)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=env, cwd=ROOT
    )


def exported(function, *specs):
    """`function` after an export and a round trip through bytes. A spec is like ("b, 3", dtype)."""
    scope = jax.export.SymbolicScope()
    args = [
        jax.ShapeDtypeStruct(jax.export.symbolic_shape(shape, scope=scope), dtype)
        for shape, dtype in specs
    ]
    program = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(*args)
    return jax.export.deserialize(program.serialize()).call


def split(mesh, x, axis=0):
    """`x` sharded along `axis` over a mesh from `mesh_of`, or replicated if that is None."""
    return jax.device_put(
        x, NamedSharding(mesh, jax.P() if axis is None else jax.P(*[None] * axis, "d"))
    )


def mesh_of(kind):
    """A mesh of all the virtual devices, with one axis "d" of this `AxisType`."""
    return jax.make_mesh((DEVICES,), ("d",), (kind,), devices=jax.devices("cpu"))


def assert_gathers_nothing(function, *args):
    """No device collects a sharded array. Returns the compiled program's text."""
    text = jax.jit(function).lower(*args).compile().as_text()
    assert "all-gather" not in text
    assert "all-to-all" not in text
    return text


def names_of(*steps):
    """All implementations of some steps, so that a new one meets the tests of its family."""
    return list(dict.fromkeys(each.name for step in steps for each in step.implementations))


def loops_of(*steps):
    """`names_of` without "blocks", which with `SHORT_LOOPS` is the same program as a CPU's loop.

    `tests/accelerators` runs it at its own size.
    """
    return [name for name in names_of(*steps) if name != "blocks"]


# CI asserts that the library is there.
needs_kernels = pytest.mark.skipif(not jaxops.native_library(), reason="built without a compiler")


def case_for(name, *more, **options):
    """Parameters that start with an implementation's name."""
    return pytest.param(name, *more, marks=needs_kernels if name == "native" else (), **options)


def on(*names):
    """Run a test on each of these implementations."""
    mark = pytest.mark.parametrize("implementation", list(map(case_for, names)), indirect=True)
    return lambda test: mark(pytest.mark.usefixtures("implementation")(test))


def in_ci(*values):
    """Parameters that only the exhaustive run takes."""
    return pytest.param(*values, marks=pytest.mark.exhaustive)


def with_gradients(function):
    """`function` forward and backward, by its inexact arguments, with its result as cotangent."""

    def step(*args):
        leaves, structure = jax.tree.flatten(args)
        result, pullback = jax.vjp(
            lambda varied: function(*structure.unflatten(with_inexact(leaves, varied))),
            inexact(leaves),
        )
        return result, pullback(result)[0]

    return step


def lowered(function, *args, platform="cpu"):
    """The program's text, with its named scopes."""
    return (
        jax.jit(function)
        .trace(*args)
        .lower(lowering_platforms=(platform,))
        .as_text(debug_info=True)
    )


def chosen(function, *args, platform="cpu"):
    """Each "step.implementation" that the program holds."""
    return set(re.findall(r"jaxops\.(\w+\.\w+)[/\")]", lowered(function, *args, platform=platform)))


def as_users_compile(function, *args):
    """The program with XLA's default options, in place of the tests' quick ones."""
    return jax.jit(function).lower(*args).compile(USERS_OPTIONS)


def run(function, *args):
    """Call it as users would compile it: faults of rounding depend on the optimiser."""
    return as_users_compile(function, *args)(*args)


def megabytes(function, *args):
    """The compiled program's temporary memory."""
    # LLVM's optimiser has no say in it, but the emitters do.
    options = {**USERS_OPTIONS, "xla_backend_optimization_level": 0}
    return (
        jax.jit(function).lower(*args).compile(options).memory_analysis().temp_size_in_bytes / 1e6
    )


def kernel_calls(function, *args):
    """How often the compiled program calls each native kernel."""
    text = jax.jit(function).lower(*args).compile().as_text()
    return collections.Counter(re.findall(r'custom_call_target="jaxops_(\w+)"', text))


def scratch_megabytes(function, *args):
    """What the kernels allocate themselves in a call, which `megabytes` cannot see."""
    library.take_scratch_peak()
    jax.block_until_ready(jax.jit(function)(*args))
    return library.take_scratch_peak() / 1e6
