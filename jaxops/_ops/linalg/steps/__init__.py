"""The matrix steps, with their derivative and batching rules. Shapes are (batch, rows, columns)."""
