"""Losses. They are computed in at least float32, and a term of weight 0 is 0 even if infinite."""
