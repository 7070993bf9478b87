"""The types of the searches' results."""

import numpy as np
from jax import ShapeDtypeStruct

from jaxops._core.sizes import Size
from jaxops._ops.spatial.clouds import Cloud
from jaxops._ops.spatial.lattices import Lattices


def neighbour_types(queries: Cloud, k: int) -> list[ShapeDtypeStruct]:
    """The types of the distances and indices that a k-nearest search gives."""
    shape = (*queries.ids.shape, k)
    return [ShapeDtypeStruct(shape, queries.points.dtype), ShapeDtypeStruct(shape, np.int32)]


def edge_types(capacity: Size, lattices: Lattices) -> list[ShapeDtypeStruct]:
    """The types of the sources, targets, shifts and edge count that a radius search gives."""
    shapes = (capacity,), (capacity,), (capacity, lattices.vectors.shape[1]), ()
    return [ShapeDtypeStruct(shape, np.int32) for shape in shapes]
