"""Convolution, pooling and patches: sliding-window ops over any number of spatial axes."""
