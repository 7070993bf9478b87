"""Distances and losses between matching vectors."""

from jaxops._ops.norms.directions import cosine_similarity, normalize
from jaxops._ops.norms.lengths import pairwise_distance
from jaxops._ops.norms.triplets import triplet_margin_loss

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "triplet_margin_loss"]
