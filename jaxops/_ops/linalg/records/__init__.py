"""Records of the linear algebra ops."""

from jaxops._ops.linalg.records import decompositions, functions, systems

RECORDS = [*systems.RECORDS, *decompositions.RECORDS, *functions.RECORDS]
