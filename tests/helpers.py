import os
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from jaxops.testing._derivatives import check_slopes
from jaxops.testing._probe import exact
from jaxops.testing._records.schema import Record
from jaxops.testing._suite import checks_of, probe_of

ROOT = Path(__file__).parents[1]


def assert_close(got, want, rtol=1e-5, atol=0.0):
    got, want = exact(np.asarray(got)), exact(np.asarray(want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=rtol, atol=atol)


def grad_of_sum(function, *args, argnums=0):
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
    """Run some of the audit's checks on one call. "slopes" is "gradient" in float64 alone."""
    record = Record("op", reference, call, [], [], adapter=function)
    probe = probe_of(record, call)
    checks = {**checks_of(record, probe), "slopes": lambda: check_slopes(probe)}
    for name in names:
        checks[name]()


def run_python(*args, timeout=240):
    """Run a fresh interpreter with JAX's defaults, optimiser included."""
    env = {key: value for key, value in os.environ.items() if key != "XLA_FLAGS"}
    command = [sys.executable, *map(str, args)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=timeout, env=env, cwd=ROOT
    )
