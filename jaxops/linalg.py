"""Norms, LU factors, determinants and linear solves."""

from jaxops._ops.linalg.det import det, slogdet
from jaxops._ops.linalg.lu import lu, lu_solve, lu_unpack
from jaxops._ops.linalg.systems import inv, solve
from jaxops._ops.norms.lengths import vector_norm

__all__ = ["det", "inv", "lu", "lu_solve", "lu_unpack", "slogdet", "solve", "vector_norm"]
