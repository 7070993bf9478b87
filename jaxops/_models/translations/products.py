"""Products of matrices and vectors."""

from jax import Array

import jaxops
from jaxops._models.operands import Tensor, Tensors
from jaxops._models.registry import translates
from jaxops._models.translations.elementwise import binary

for _name in ("bmm", "mv", "dot", "kron"):
    translates(_name)(binary(getattr(jaxops, _name)))


@translates("matmul")
def matmul(x: Tensor, y: Tensor, *, transpose_x: bool, transpose_y: bool) -> Array:
    """The matrix product."""
    return jaxops.matmul(x, y, transpose_x, transpose_y)


@translates("addmm")
def addmm(base: Tensor, x: Tensor, y: Tensor, *, beta: float, alpha: float) -> Array:
    """`beta * base + alpha * x @ y`."""
    return jaxops.addmm(base, x, y, beta, alpha)


@translates("baddbmm")
def baddbmm(base: Tensor, x: Tensor, y: Tensor, *, beta: float, alpha: float) -> Array:
    """The same for batches. With a `beta` of 0, not even a NaN in `base` counts."""
    product = jaxops.scale(jaxops.bmm(x, y), alpha)
    return jaxops.add(product, base, alpha=beta) if beta else product


@translates("einsum", results=3)
def einsum(operands: Tensors, *, equation: str) -> tuple[Array, Tensors, Tensors]:
    """Programs take apart two more lists, which only keep the operands for the backward pass."""
    return jaxops.einsum(equation, *operands), operands, operands


@translates("cross")
def cross(x: Tensor, y: Tensor, *, axis: int) -> Array:
    """The cross product."""
    return jaxops.cross(x, y, axis)


@translates("multi_dot")
def multi_dot(matrices: Tensors) -> Array:
    """The product of a chain."""
    return jaxops.linalg.multi_dot(matrices)
