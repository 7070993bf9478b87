"""Layers, and their functional forms."""

from jaxops._ops.norms.lengths import PairwiseDistance
from jaxops.nn import functional

__all__ = ["PairwiseDistance", "functional"]
