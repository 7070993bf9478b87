"""Primitives behave as JAX's own do, under its flags and debugging tools."""

import jax
import numpy as np
import pytest
from jax.experimental import checkify

import jaxops
from jaxops import geometric, linalg
from tests.helpers import assert_close, normal

NODES = np.int32([0, 1, 1])
OPS = {
    "graph": lambda x: geometric.send_ue_recv(x, x, NODES, NODES, "div"),
    "inv": linalg.inv,
    "divide": lambda x: jaxops.divide(x, x),
}


@pytest.mark.parametrize("op", [*OPS.values(), lambda x: jaxops.cdist(x, x + 1), jaxops.std])
def test_x64_that_is_on_only_inside_jit(op):
    x = normal(3, 3)

    @jax.jit
    def inside(x):
        with jax.enable_x64(True):
            return op(x.astype(np.float64)).astype(np.float32)

    assert_close(inside(x), op(x), rtol=1e-4)


@pytest.mark.parametrize("op", OPS)
def test_debugging_tools_see_a_nan(op):
    zeros = np.zeros((3, 3), np.float32)
    with jax.debug_nans(True), pytest.raises(FloatingPointError, match="invalid value"):
        OPS[op](zeros)
    assert checkify.checkify(OPS[op], checkify.float_checks)(zeros)[0].get()


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
def test_a_mapped_step_can_be_transposed(axes):
    x, y = (normal(*[2] * (axis == 0), 3, 1, seed=i) for i, axis in enumerate(axes))
    mapped = jax.vmap(lambda x, y: geometric.send_ue_recv(x, y, NODES, NODES, "mul"), axes)
    g = normal(2, 3, 1, seed=2)
    (transposed,) = jax.linear_transpose(lambda x: mapped(x, y), x)(g)
    assert_close(np.vdot(transposed, x), (g[:, NODES] * x[..., NODES, :] * y).sum())
