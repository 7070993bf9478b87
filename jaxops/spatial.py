"""Exact neighbour search, from points to edges. An index of -1 marks padding."""

from jaxops._ops.spatial.chamfer import chamfer_distance
from jaxops._ops.spatial.farthest import farthest_point_sample
from jaxops._ops.spatial.neighbours import Neighbours, knn, knn_graph
from jaxops._ops.spatial.radius import RadiusGraph, radius_graph
from jaxops._ops.spatial.skin import NeighborList, neighbor_list

__all__ = [
    "NeighborList",
    "Neighbours",
    "RadiusGraph",
    "chamfer_distance",
    "farthest_point_sample",
    "knn",
    "knn_graph",
    "neighbor_list",
    "radius_graph",
]
