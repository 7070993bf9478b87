"""A careful path stays behind its conditional, where a GPU's compiler would run it every time."""

import jax
import numpy as np
import pytest

import jaxops
from jaxops.nn import functional
from tests.accelerators.programs import surviving_conditionals
from tests.helpers import in_ci, spec, with_gradients

ROWS = spec(64, 300)


def gradient_of_gather(x, index, g):
    return jax.vjp(lambda x: jaxops.take_along_axis(x, index, 1), x)[1](g)


# Each has the number of its careful paths, and then a call.
CALLS = {
    "var": (1, lambda x: jaxops.var(x, 1), ROWS),
    "logsumexp": (1, lambda x: jaxops.logsumexp(x, 1), ROWS),
    "layer_norm": (1, lambda x: functional.layer_norm(x, 300), ROWS),
    "mean": (1, lambda x: jaxops.mean(x, 1), ROWS),
    "prod": (2, with_gradients(lambda x: jaxops.prod(x, 1)), ROWS),
    "cdist": (3, with_gradients(jaxops.cdist), spec(600, 32), spec(600, 32)),
    "gather": (1, gradient_of_gather, ROWS, spec(64, 300, dtype=np.int32), ROWS),
}


@pytest.mark.parametrize("name", ["var", *map(in_ci, list(CALLS)[1:])])
def test_a_careful_path_keeps_its_conditional(name):
    count, *call = CALLS[name]
    assert surviving_conditionals(*call) == count
