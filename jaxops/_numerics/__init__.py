"""Numerically careful formulas and loops that many ops share, and workarounds for XLA bugs."""
