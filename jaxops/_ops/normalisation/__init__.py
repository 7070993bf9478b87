"""Normalisation layers: batch, group, instance, layer, RMS and local response norms."""
