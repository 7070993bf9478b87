"""Records of the shape ops."""

from jaxops._ops.shape.records import copies, layouts, matrices, parts

RECORDS = [*copies.RECORDS, *layouts.RECORDS, *parts.RECORDS, *matrices.RECORDS]
