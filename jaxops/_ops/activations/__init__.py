"""Activations, accurate in their tails and finite in value and gradient at any finite input."""
