"""Records of the losses."""

from jaxops._ops.losses.records import classes, elementwise, embeddings, sequences

RECORDS = [*elementwise.RECORDS, *classes.RECORDS, *embeddings.RECORDS, *sequences.RECORDS]
