"""Norms of vectors and matrices, distances, and scaling by a norm."""

import math
from typing import Any

import jaxops
from jaxops._core.axes import as_axis
from jaxops._models.operands import Numbers, Tensor
from jaxops._models.registry import translates
from jaxops.linalg import vector_norm


# `epsilon` only guards Paddle's gradient at a norm of 0.
@translates("p_norm", ignores=["epsilon"])
def p_norm(x: Tensor, *, porder: float, axis: int, keepdim: bool, asvector: bool = False) -> Any:
    """With `asvector`, the axis means nothing."""
    return vector_norm(x, porder, None if asvector else axis, keepdim)


@translates("frobenius_norm")
def frobenius_norm(x: Tensor, axis: Numbers, *, keep_dim: bool, reduce_all: bool) -> Any:
    """Over any number of axes."""
    return vector_norm(x, 2, None if reduce_all else axis, keep_dim)


@translates("dist")
def dist(x: Tensor, y: Tensor, *, p: float) -> Any:
    """The norm of the difference."""
    return jaxops.dist(x, y, p)


@translates("norm", results=2, ignores=["is_test"])
def l2_normalize(x: Tensor, *, axis: int, epsilon: float) -> Any:
    """Unit vectors and their norms. `epsilon` is added to the squares."""
    norm = jaxops.hypot(vector_norm(x, 2, axis, keepdim=True), math.sqrt(epsilon))
    return jaxops.divide(x, norm), norm


def _limited(x: Any, norm: Any, max_norm: float) -> Any:
    is_long = jaxops.greater_than(norm, max_norm)
    factor = jaxops.divide(max_norm, jaxops.where(is_long, norm, 1))
    return jaxops.multiply(x, jaxops.where(is_long, factor, 1))


@translates("clip_by_norm")
def clip_by_norm(x: Tensor, *, max_norm: float) -> Any:
    """Scale the whole tensor down to a norm of at most `max_norm`."""
    return _limited(x, vector_norm(x), max_norm)


@translates("renorm")
def renorm(x: Tensor, *, p: float, axis: int, max_norm: float) -> Any:
    """Scale each slice along `axis` down to a norm of at most `max_norm`."""
    # The added axis keeps the list from being empty, which would mean all axes.
    others = [a for a in range(x.ndim + 1) if a != as_axis(axis, x.ndim)]
    norms = vector_norm(jaxops.unsqueeze(x, -1), p, others, keepdim=True)
    return _limited(x, jaxops.squeeze(norms, -1), max_norm)
