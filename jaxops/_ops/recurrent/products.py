"""The matrix products of a recurrent layer that lie outside its scans."""

import functools
from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxops._numerics.sums import product
from jaxops._ops.windows.dense import as_pointwise
from jaxops._ops.windows.trilinear import convolve


def product_over_time(x: Any, matrix: Any, terms: Any) -> Array:
    """`x @ matrix.T`, `terms @ matrix` or `terms.T @ x`, over all time steps at once.

    One argument is None, and the result has its shape: it is the derivative of
    `sum(terms * (x @ matrix.T))` by that argument.
    """
    if pointwise := as_pointwise(x, matrix, terms):
        found = convolve(pointwise[0], conv=pointwise[1])
        return found[..., 0] if matrix is None else found
    if matrix is None:
        multiply = functools.partial(jnp.tensordot, axes=((0, 1), (0, 1)))
        count, results = x.shape[0] * x.shape[1], x.shape[2] * terms.shape[2]
        return product(multiply, terms, x, terms=count, results=results)
    rows, matrix = (terms, matrix) if x is None else (x, matrix.T)
    return product(
        jnp.dot, rows, matrix, terms=rows.shape[2], results=rows.shape[0] * rows.shape[1]
    )
