"""Every implementation of the extremes, against NumPy."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops._ops.reductions.steps import extremes
from tests.helpers import (
    assert_close,
    chosen,
    kernel_calls,
    names_of,
    needs_kernels,
    normal,
    on,
    run,
    spec,
    with_gradients,
)

pytestmark = pytest.mark.sampled


@on(*names_of(extremes))
@pytest.mark.parametrize(("shape", "axes"), [((5, 203), (1,)), ((2, 3, 4, 531), (1, 2))], ids=str)
@pytest.mark.parametrize("kind", ["max", "min"])
def test_values_ties_and_nan_among_computed_operands(kind, shape, axes):
    x = np.round(2 * normal(*shape))
    x.flat[[0, -1]] = np.nan
    best, gradients = run(with_gradients(lambda x: getattr(jaxops, kind)(x * 1.37, axes)), x)
    want = getattr(np, kind)(x.astype(float), axes, keepdims=True)
    wins = (x == want) | np.isnan(x)
    assert_close(best, 1.37 * want.squeeze(axes))
    is_number = np.broadcast_to(~np.isnan(want), shape)
    shares = wins / wins.sum(axes, keepdims=True)
    assert_close(gradients[0][is_number], (1.37**2 * want * shares)[is_number])


@needs_kernels
def test_rows_take_the_kernel_and_find_ties_only_for_a_gradient():
    x = spec(2048, 2048)
    assert chosen(with_gradients(lambda x: jaxops.max(x, 1)), x) == {"extremes.native"}
    assert kernel_calls(lambda x: jax.vmap(jaxops.max)(x), x) == {"extremes": 1}
