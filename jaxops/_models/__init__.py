"""Paddle's saved programs as JAX functions: a reader, an interpreter, and translations of ops."""
