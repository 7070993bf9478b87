"""Small random programs of ops agree under jit, eagerly and in float64."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import jaxops
from jaxops import geometric, linalg
from jaxops.nn import functional
from jaxops.testing._probe import host, in_double, require_close
from tests.helpers import normal, run

ROWS, COLUMNS = 12, 6
SRC, DST = np.random.default_rng(0).integers(0, ROWS, (2, 40), np.int32)
EYE = np.eye(COLUMNS)


# Each maps two arrays of (ROWS, COLUMNS) to another, of about the same magnitude.
LAYERS = {
    "max": lambda x, y: jaxops.subtract(y, jaxops.max(x, 0, True)),
    "maximum": jaxops.maximum,
    "mean": lambda x, y: jaxops.subtract(y, jaxops.mean(x, 1, True)),
    "std": lambda x, y: jaxops.multiply(y, jaxops.std(x, 1, keepdim=True)),
    "logsumexp": lambda x, y: jaxops.subtract(y, jaxops.logsumexp(x, 1, True)),
    "prod": lambda x, y: jaxops.add(y, jaxops.prod(jnp.tanh(x), 1, True)),
    "topk": lambda x, y: jaxops.concat([jaxops.topk(x, 2)[0], y[:, 2:]], 1),
    "norm": lambda x, y: jaxops.divide(y, 1 + linalg.vector_norm(x, np.inf, 1, True)),
    "normalize": lambda x, y: functional.normalize(x) + y,
    "distance": lambda x, y: jaxops.add(y, functional.pairwise_distance(x, y, keepdim=True) / 4),
    "cdist": lambda x, y: jaxops.cdist(x, y[:COLUMNS]) / 4,
    "cdist inf": lambda x, y: jaxops.cdist(x, y[:COLUMNS], np.inf) / 2,
    "gather": lambda x, y: jaxops.gather(x, SRC[:ROWS]) + y,
    "scatter": lambda x, y: jaxops.scatter(y, DST[:ROWS], x),
    "amin": lambda x, y: jaxops.put_along_axis(y, DST[:ROWS, None], x, 0, "amin"),
    "graph max": lambda x, y: geometric.send_ue_recv(x, y[DST], SRC, DST, "add", "max"),
    "graph mean": lambda x, y: geometric.send_ue_recv(x, y[SRC, :1], SRC, DST, "mul", "mean"),
    "attention": lambda x, y: geometric.segment_sum(
        geometric.segment_softmax(x[SRC], DST) * y[SRC], DST, num_segments=ROWS
    ),
    "solve": lambda x, y: linalg.solve(
        jnp.tanh(x[:COLUMNS]) + 7 * EYE.astype(x.dtype), 7 * y, left=False
    ),
}
# Plain JAX code of the kind that a model has between ops, and that XLA fuses with them.
GLUE = {
    "scale": lambda x, w: x * 1.37,
    "bias": lambda x, w: x * 0.7 + w[:1],
    "matrix": lambda x, w: x @ w / 2,
    "gelu": lambda x, w: jax.nn.gelu(x) + x / 2,
}
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(sorted(GLUE)), st.sampled_from(sorted(LAYERS))),
    min_size=2,
    max_size=3,
)


def check(program):
    def loss(x, y, w):
        for glue, layer in program:
            x = LAYERS[layer](GLUE[glue](x, w), y)
        return jnp.sin(x).sum()

    step = jax.value_and_grad(loss, (0, 1, 2))
    arrays = normal(ROWS, COLUMNS), normal(ROWS, COLUMNS, seed=1), normal(COLUMNS, COLUMNS, seed=2)
    with jax.enable_x64(True):
        want = host(jax.tree.leaves(jax.jit(step)(*in_double(arrays))))
    # A gradient that is only rounding error has no scale, so it is judged at the others' scale.
    sizes = np.array([np.abs(gradient).max() for gradient in want[1:]])
    has_scale = sizes > 1e-12 * sizes.max()

    def parts(results):
        value, *gradients = host(jax.tree.leaves(results))
        return [value, np.concatenate(gradients), *itertools.compress(gradients, has_scale)]

    compiled = parts(run(step, *arrays))
    require_close(compiled, parts(step(*arrays)), 1e-4, "against eager")
    require_close(compiled, parts(want), 1e-4, "against float64", dtypes=False)


# Shrinking would compile hundreds of programs, and these are short already.
@settings(max_examples=2, phases=[Phase.generate])
@given(PROGRAMS)
def test_a_few_programs(program):
    check(program)


@pytest.mark.exhaustive
@settings(max_examples=28, phases=[Phase.generate])
@given(PROGRAMS)
def test_more_programs(program):
    check(program)
