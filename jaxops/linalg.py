"""Norms, LU and Cholesky factors, determinants and linear solves."""

from jaxops._ops.linalg.det import det, slogdet
from jaxops._ops.linalg.lu import lu, lu_solve, lu_unpack
from jaxops._ops.linalg.systems import inv, solve
from jaxops._ops.linalg.triangular import cholesky, cholesky_solve, triangular_solve
from jaxops._ops.norms.lengths import vector_norm
from jaxops._ops.norms.matrices import norm

__all__ = [
    "cholesky",
    "cholesky_solve",
    "det",
    "inv",
    "lu",
    "lu_solve",
    "lu_unpack",
    "norm",
    "slogdet",
    "solve",
    "triangular_solve",
    "vector_norm",
]
