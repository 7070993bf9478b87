"""Norms, decompositions, determinants, linear solves and functions of matrices."""

from jaxops._ops.linalg.chains import multi_dot
from jaxops._ops.linalg.covariance import cov
from jaxops._ops.linalg.decompositions import eigh, eigvalsh, qr, svd, svdvals
from jaxops._ops.linalg.det import det, slogdet
from jaxops._ops.linalg.least_squares import lstsq
from jaxops._ops.linalg.lu import lu, lu_solve, lu_unpack
from jaxops._ops.linalg.powers import matrix_exp, matrix_power
from jaxops._ops.linalg.ranks import matrix_rank, pinv
from jaxops._ops.linalg.systems import inv, solve
from jaxops._ops.linalg.triangular import cholesky, cholesky_solve, triangular_solve
from jaxops._ops.norms.condition import cond
from jaxops._ops.norms.lengths import vector_norm
from jaxops._ops.norms.matrices import matrix_norm, norm

__all__ = [
    "cholesky",
    "cholesky_solve",
    "cond",
    "cov",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "triangular_solve",
    "vector_norm",
]
