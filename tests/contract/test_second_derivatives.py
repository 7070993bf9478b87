"""Second derivatives stay right where the square of an operand leaves the range of float32."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from jaxops import geometric, linalg, spatial
from jaxops.nn import functional as F
from tests.helpers import assert_close, f32, run

pytestmark = pytest.mark.sampled


def distance(x, p=2):
    return np.linalg.norm(x[0] - x[1], p)


def symmetric(x):
    return x + x.T


# Each takes a positive 2 x 2 matrix, and comes with the same in NumPy.
AT_BOTH_ENDS = {
    "log": (jaxops.log, np.log),
    "log2": (jaxops.log2, np.log2),
    "log10": (jaxops.log10, np.log10),
    "rsqrt": (jaxops.rsqrt, lambda x: x**-0.5),
    "divide": (lambda x: jaxops.divide(*x), lambda x: x[0] / x[1]),
    "atan2": (lambda x: jaxops.atan2(*x), lambda x: np.arctan2(*x)),
    "norm": (lambda x: linalg.vector_norm(x, 3), lambda x: np.linalg.vector_norm(x, ord=3)),
    "cdist": (lambda x: jaxops.cdist(x[:1], x[1:], 3), lambda x: distance(x, 3)),
    "knn": (lambda x: spatial.knn(x[:1], x[1:], 1).distances, distance),
    "slogdet": (lambda x: linalg.slogdet(x)[1], lambda x: np.linalg.slogdet(x)[1]),
    "eigh": (
        lambda x: linalg.eigh(symmetric(x))[1][0, 0] ** 2,
        lambda x: np.linalg.eigh(symmetric(x))[1][0, 0] ** 2,
    ),
    "segment_std": (lambda x: geometric.segment_std(x.ravel(), [0] * 4), np.std),
    "div message": (
        lambda x: geometric.send_uv(x, x, [0], [1], "div"),
        lambda x: x[0] / x[1],
    ),
    "kl_div": (lambda x: F.kl_div(jnp.zeros_like(x), x, "none"), lambda x: x * np.log(x)),
    "cross_entropy": (
        lambda x: F.cross_entropy(x, [0, 1], use_softmax=False, reduction="none"),
        lambda x: -np.log(np.diag(x)),
    ),
}
WHEN_SMALL = {
    "binary_cross_entropy": (
        lambda x: F.binary_cross_entropy(x, f32([[0, 1], [1, 0]]), reduction="sum"),
        lambda x: -np.log(x[0, 1] * x[1, 0]),
    )
}
WHEN_LARGE = {
    "log1p": (jaxops.log1p, np.log1p),
    "asinh": (jaxops.asinh, np.arcsinh),
    "gaussian_nll_loss": (
        lambda x: F.gaussian_nll_loss(*jnp.zeros((2, 2, 2)), x, reduction="none"),
        lambda x: np.log(x) / 2,
    ),
}
CASES = AT_BOTH_ENDS | WHEN_SMALL | WHEN_LARGE


@pytest.mark.parametrize(
    ("op", "scale"),
    [(op, 1e-22) for op in AT_BOTH_ENDS | WHEN_SMALL]
    + [(op, 1e22) for op in AT_BOTH_ENDS | WHEN_LARGE],
)
def test_second_derivatives_at_extreme_magnitudes(op, scale):
    ours, reference = CASES[op]
    x, direction = f32([[3, 1], [0.5, 2]]) * f32(scale), f32([[1, -2], [3, 0.5]])

    def along(t):
        return ours(x * (1 + t * direction)).sum()

    values = [reference(x * (1 + t * np.float64(direction))).sum() for t in (-1e-4, 0, 1e-4)]
    want = np.diff(values, 2)[0] / 1e-8
    for second in (jax.grad(jax.grad(along)), jax.hessian(along)):
        assert_close(run(second, f32(0)), want, rtol=1e-3, atol=0)
