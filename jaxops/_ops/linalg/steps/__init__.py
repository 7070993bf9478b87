"""The matrix steps, with their rules and formulas. Matrices are (batch, rows, columns)."""
