"""Elementwise ops. Operands broadcast as in NumPy, and mixed dtypes are promoted as in JAX."""
