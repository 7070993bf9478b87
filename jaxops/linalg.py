"""Norms, LU factors, determinants and linear solves."""

from jaxops._ops.linalg import det, inv, lu, lu_solve, lu_unpack, slogdet, solve
from jaxops._ops.norms import vector_norm

__all__ = ["det", "inv", "lu", "lu_solve", "lu_unpack", "slogdet", "solve", "vector_norm"]
