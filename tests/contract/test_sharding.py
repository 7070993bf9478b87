"""What the audit's `sharding` check leaves out: vmap over a split axis, and NaN in extremes."""

import jax
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxops
from jaxops import geometric
from jaxops.testing._probe import host, require_close
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    grad_of_sum,
    mesh_of,
    normal,
    split,
)

pytestmark = pytest.mark.sampled


def test_vmap_over_an_explicit_axis():
    x, index = normal(8, 5), np.int32([4, 0, 0])
    with jax.set_mesh(mesh := mesh_of(AxisType.Explicit)):
        mapped = jax.vmap(lambda row: jaxops.mean(jaxops.gather(row, index)))
        assert_close(mapped(split(mesh, x)), x[:, index].mean(1), atol=1e-6)
        assert_close(grad_of_sum(mapped, split(mesh, x)), [[2 / 3, 0, 0, 0, 1 / 3]] * 8)


@pytest.mark.exhaustive
@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_sharded_batch_under_vmap_is_not_gathered(kind):
    def model(x, w, src, dst):
        weights = geometric.segment_softmax(w, dst, num_segments=len(x))
        h = geometric.send_ue_recv(x, weights, src, dst, "mul", "mean")
        return jaxops.cdist(h, x[:3]).sum()

    rng = np.random.default_rng(0)
    arrays = normal(8, 20, 3), normal(8, 60, 1), *rng.integers(0, 20, (2, 8, 60), np.int32)
    step = jax.grad(lambda *args: jax.vmap(model)(*args).sum(), (0, 1))
    want = jax.jit(step)(*arrays)
    with jax.set_mesh(mesh := mesh_of(kind)):
        sharded = [split(mesh, x) for x in arrays]
        assert_gathers_nothing(step, *sharded)
        require_close(host(jax.jit(step)(*sharded)), host(want), 1e-5, "sharded")


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_a_nan_that_one_device_holds_wins_every_extreme(kind):
    def extremes(values, index, positions):
        return [
            geometric.send_u_recv(values, positions, index, "max")[:1],
            geometric.segment_min(values, index, num_segments=1),
            jaxops.put_along_axis(np.zeros(1, np.float32), index, values, 0, "amax"),
            jaxops.put_along_axis(np.zeros(1, np.float32), index, values, 0, "amin"),
        ]

    arrays = np.float32([1, 2, np.nan, 9]), np.zeros(4, np.int32), np.arange(4, dtype=np.int32)
    with jax.set_mesh(mesh := mesh_of(kind)):
        assert np.isnan(jax.jit(extremes)(*(split(mesh, x) for x in arrays))).all()
