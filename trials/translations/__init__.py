"""A check of the translations, op by op: Paddle saves each call, and jaxops loads it."""
