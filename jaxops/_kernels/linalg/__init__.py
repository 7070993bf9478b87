"""Pivoted elimination and what follows from it. Matrices are (batch, rows, columns)."""
