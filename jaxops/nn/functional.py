"""Distances and losses between matching vectors."""

from jaxops._ops.embeddings import cosine_similarity, normalize, triplet_margin_loss
from jaxops._ops.norms import pairwise_distance

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "triplet_margin_loss"]
