"""Formulas that families share: division, ties, norms, sums and loops; and workarounds for XLA."""
