"""Distances between all pairs of points, a tile of the result at a time."""
