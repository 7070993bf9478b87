"""Every order and mix of modes, which the trilinear form must serve, against NumPy."""

import functools
import itertools

import jax
import numpy as np
import pytest

from jaxops import geometric
from jaxops._ops.geometric import records as reference
from tests.geometric.graphs import DST, EDGES, IDS, NODES, PADDING, SRC
from tests.helpers import assert_close, normal

pytestmark = pytest.mark.sampled

# name: (jaxops, NumPy, the shape of y)
LAYERS = {
    **{
        f"{message}, {reduce}": (
            lambda x, y, ops=(message, reduce): geometric.send_ue_recv(x, y, SRC, DST, *ops),
            lambda x, y, ops=(message, reduce): reference.send_ue_recv(x, y, SRC, DST, *ops),
            (EDGES, 1),
        )
        for message, reduce in (("mul", "sum"), ("div", "mean"), ("div", "max"), ("sub", "min"))
    },
    **{
        f"ends {message}": (
            lambda x, y, message=message: geometric.send_uv(x, y, SRC, DST, message),
            lambda x, y, message=message: reference.send_uv(x, y, SRC, DST, message),
            (NODES, 3),
        )
        for message in ("mul", "div")
    },
    "softmax": (
        lambda x, y: geometric.segment_softmax(x[SRC] * y, IDS),
        lambda x, y: reference.segment_softmax(x[SRC] * y, IDS),
        (EDGES, 1),
    ),
}


@pytest.mark.usefixtures("either_choice")
@pytest.mark.parametrize("name", LAYERS)
def test_all_four_second_orders(name):
    layer, in_numpy, shape = LAYERS[name]
    rng = np.random.default_rng(0)
    start, u, v = ([rng.uniform(0.5, 2, s) for s in ((NODES, 3), shape)] for _ in range(3))
    weights = rng.standard_normal(in_numpy(*start).shape)

    def surface(function, s, t):
        moved = (a + s * b + t * c for a, b, c in zip(start, u, v, strict=True))
        return (weights * function(*moved) ** 2).sum()

    def forward(function, argnum):
        return lambda *at: jax.jvp(
            lambda a: function(*at[:argnum], a, *at[argnum + 1 :]), (at[argnum],), (1.0,)
        )[1]

    modes = list(itertools.product((forward, jax.grad), repeat=2))
    with jax.enable_x64(True):
        ours = functools.partial(surface, layer)
        got = jax.jit(lambda s, t: [outer(inner(ours, 0), 1)(s, t) for outer, inner in modes])(
            0.0, 0.0
        )
    h = 1e-5
    want = sum(i * j * surface(in_numpy, i * h, j * h) for i in (1, -1) for j in (1, -1)) / (
        4 * h * h
    )
    assert_close(got, [want] * 4, rtol=1e-4)


@pytest.mark.usefixtures("either_choice")
def test_padding_may_hold_nan_at_second_order():
    x, y = normal(NODES, 2), normal(EDGES, 1, seed=1)

    @jax.jit
    def curvature(y):
        gradient = jax.grad(
            lambda x, y: geometric.send_ue_recv(x, y, SRC, DST, "div").sum(), (0, 1)
        )
        return jax.jvp(gradient, (x, y), (x, y))[1], jax.vjp(gradient, x, y)[1]((x, y))

    dirty = curvature(np.where(PADDING[:, None], np.nan, y))
    for got, want in zip(*map(jax.tree.leaves, (dirty, curvature(y))), strict=True):
        assert np.isfinite(got).all()
        assert_close(got, want)


@pytest.mark.parametrize("message", ["add", "sub", "mul", "div"])
def test_transpose_is_the_adjoint(message):
    x, y, g = normal(NODES, 3), normal(EDGES, 1, seed=1), normal(NODES, 3, seed=2)
    linear = (x, y) if message in ("add", "sub") else (x,)

    def layer(x, y=y):
        return geometric.send_ue_recv(x, y, SRC, DST, message)

    transposed = jax.jit(jax.linear_transpose(layer, *linear))(g)
    want = (g * reference.send_ue_recv(x.astype(float), y, SRC, DST, message)).sum()
    assert_close(sum(map(np.vdot, transposed, linear)), want, rtol=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: geometric.send_u_recv(x, SRC, DST, "max"),
        lambda x: geometric.send_uv(x, x, SRC, DST, "mul"),
        lambda x: geometric.send_uv(np.ones((NODES, 1)), x, SRC, DST, "div"),
    ],
)
def test_what_is_not_linear_is_not_transposed(function):
    x = normal(NODES, 3)
    with pytest.raises(NotImplementedError, match="not linear"):
        jax.eval_shape(jax.linear_transpose(function, x), jax.eval_shape(function, x))
