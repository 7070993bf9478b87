"""One record per op: samples, a NumPy reference, dtypes and bad calls."""

from jaxops.testing._records import arithmetic, distances, geometric, indexing, linalg, shape

RECORDS = {
    record.op: record
    for family in (shape, indexing, arithmetic, distances, linalg, geometric)
    for record in family.RECORDS
}
