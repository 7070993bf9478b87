"""Ops for computer vision."""

from jaxops.vision import ops

__all__ = ["ops"]
