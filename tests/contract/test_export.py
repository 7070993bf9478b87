"""Symbolic dimensions in options, beyond the symbolic batch that every record is exported with."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxops
from tests.helpers import assert_close, exported


def test_symbolic_sizes_that_may_differ_do_not_broadcast():
    with pytest.raises(ValueError, match="add: cannot broadcast"):
        exported(jaxops.add, ("a", "float32"), ("b", "float32"))


def test_empty_shapes_are_exported_statically():
    assert_close(
        exported(lambda x: jaxops.mean(x, 1), ("b, 0", "float32"))(jnp.ones((2, 0))), [np.nan] * 2
    )
